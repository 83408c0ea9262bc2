#ifndef HOSTWAVE_LIB_GKE_GOOGLE_CREDENTIALS_H_
#define HOSTWAVE_LIB_GKE_GOOGLE_CREDENTIALS_H_

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "net/token.h"

namespace hostwave {

// An environment variable's value; empty if it is unset.
using GoogleEnvironment = std::function<std::string(const char* name)>;

enum class GoogleService { kContainer, kCompute, kMonitoring, kLogging, kIam };

// The variable that overrides the endpoint of each GoogleService.
inline constexpr const char* kEndpointVariables[] = {
    "CLOUDSDK_API_ENDPOINT_OVERRIDES_CONTAINER",
    "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE",
    "CLOUDSDK_API_ENDPOINT_OVERRIDES_MONITORING",
    "CLOUDSDK_API_ENDPOINT_OVERRIDES_LOGGING",
    "CLOUDSDK_API_ENDPOINT_OVERRIDES_IAM"};

// URLs without a trailing slash. An empty one must not be contacted.
struct GoogleEndpoints {
  // By GoogleService. Only Compute Engine's includes the API version.
  std::vector<std::string> services;
  std::string token;
  std::string metadata;
  // The environment sets an endpoint, so none of the above is a default.
  bool overridden = false;
};

// Reads gcloud's variables. `metadata` is set only inside a cluster, or by
// GCE_METADATA_HOST.
GoogleEndpoints ChooseEndpoints(const GoogleEnvironment& environment);

struct GoogleCredentials {
  // The source of the credentials, for messages. Contains no secret.
  std::string origin;
  // The project whose quota the calls use, if the credentials specify one.
  std::string quota_project;
  TokenSource::Fetch fetch;
};

// The first of: a token in the environment, Application Default Credentials,
// the metadata server, gcloud's account. Sends nothing and runs nothing.
// FailedPrecondition, with instructions, if there are none.
absl::StatusOr<GoogleCredentials> FindGoogleCredentials(
    const GoogleEnvironment& environment);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_GKE_GOOGLE_CREDENTIALS_H_
