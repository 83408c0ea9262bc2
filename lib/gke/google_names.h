#ifndef HOSTWAVE_LIB_GKE_GOOGLE_NAMES_H_
#define HOSTWAVE_LIB_GKE_GOOGLE_NAMES_H_

// Resource names, escaped for use in a URL's path.

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "net/http.h"

namespace hostwave {

// Only GKE's beta API returns every field of a pool.
inline constexpr char kGkeBeta[] = "/v1beta1/";
inline constexpr char kGkeStable[] = "/v1/";

struct GkeClusterName {
  std::string project;
  std::string location;
  std::string name;

  // From gke_PROJECT_LOCATION_NAME, as gcloud writes it in a kubeconfig. Empty
  // for any other text.
  static GkeClusterName FromContext(absl::string_view context) {
    const std::vector<std::string> parts = absl::StrSplit(context, '_');
    if (parts.size() != 4 || parts[0] != "gke") return {};
    return {parts[1], parts[2], parts[3]};
  }

  std::string GetLocationPath() const {
    return absl::StrCat("projects/", UrlEscape(project), "/locations/",
                        UrlEscape(location));
  }
  std::string GetPath() const {
    return absl::StrCat(GetLocationPath(), "/clusters/", UrlEscape(name));
  }
  std::string GetPoolPath(absl::string_view pool) const {
    return absl::StrCat(GetPath(), "/nodePools/", UrlEscape(pool));
  }
  std::string GetOperationPath(absl::string_view operation) const {
    return absl::StrCat(GetLocationPath(), "/operations/",
                        UrlEscape(operation));
  }
};

inline std::string GetZonePath(absl::string_view project,
                               absl::string_view zone) {
  return absl::StrCat("/projects/", UrlEscape(project), "/zones/",
                      UrlEscape(zone));
}

inline std::string GetInstancePath(absl::string_view project,
                                   absl::string_view zone,
                                   absl::string_view name) {
  return absl::StrCat(GetZonePath(project, zone), "/instances/",
                      UrlEscape(name));
}

inline std::string GetReservationPath(absl::string_view project,
                                      absl::string_view zone,
                                      absl::string_view name) {
  return absl::StrCat(GetZonePath(project, zone), "/reservations/",
                      UrlEscape(name));
}

inline std::string GetSubBlocksPath(absl::string_view reservation_path,
                                    absl::string_view block) {
  return absl::StrCat(reservation_path, "/reservationBlocks/", UrlEscape(block),
                      "/reservationSubBlocks");
}

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_GKE_GOOGLE_NAMES_H_
