#ifndef HOSTWAVE_LIB_GKE_GOOGLE_API_H_
#define HOSTWAVE_LIB_GKE_GOOGLE_API_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "gke/google_credentials.h"
#include "gke/google_names.h"
#include "hostwave/fleet.h"
#include "net/http.h"
#include "net/json.h"

namespace hostwave {

// Calls Google's REST APIs with the environment's endpoints and credentials.
// Each `path` is appended to the service's endpoint (see GoogleEndpoints), and
// must already be escaped.
class GoogleApi {
 public:
  // Sends nothing. Fails as FindGoogleCredentials does.
  static absl::StatusOr<GoogleApi> Create();

  // Each returns the reply's body, or Google's message under one of:
  //   Unimplemented      not sent: the service has no endpoint
  //   NotFound           404
  //   Unauthenticated    no token was granted, or a fresh one was rejected
  //   PermissionDenied   403
  //   Unavailable        it had no effect, and may succeed later
  //   Unknown            it may have taken effect
  //   InvalidArgument    any other rejection

  // A GET or, with a body, a POST that changes nothing. Retried on failure.
  absl::StatusOr<json> Read(GoogleService service, const std::string& path,
                            const std::string& body = "") const;
  // Not retried: the caller must read the state again first.
  absl::StatusOr<std::string> Write(GoogleService service,
                                    const std::string& method,
                                    const std::string& path,
                                    const std::string& body = "") const;

 private:
  absl::StatusOr<std::string> Send(GoogleService service,
                                   const HttpRequest& request) const;

  std::string credentials_origin_;
  std::vector<std::unique_ptr<HttpClient>> clients_;  // By GoogleService.
};

// The arguments that calls about one cluster share.
struct GkeContext {
  const GoogleApi& api;
  const GkeClusterName& cluster;
  const Fleet& nodes;  // The cluster's current nodes.
};

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_GKE_GOOGLE_API_H_
