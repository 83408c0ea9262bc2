#ifndef HOSTWAVE_LIB_BASE_VERSION_H_
#define HOSTWAVE_LIB_BASE_VERSION_H_

#include <compare>
#include <optional>

#include "absl/strings/string_view.h"

namespace hostwave {

// A GKE version: "1.33.5-gke.100", or one of its prefixes "1.33.5" and "1.33",
// whose missing parts are -1.
struct Version {
  static std::optional<Version> Parse(absl::string_view text);

  // Whether this version equals `other`, or is a prefix of it.
  bool Covers(const Version& other) const;
  auto operator<=>(const Version&) const = default;

  int major_part = -1;
  int minor_part = -1;
  int patch = -1;
  int gke = -1;
};

// `version` may be a prefix: "1.33" matches "1.33.5-gke.100".
bool HasVersion(absl::string_view actual, absl::string_view version);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_BASE_VERSION_H_
