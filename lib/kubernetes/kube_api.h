#ifndef HOSTWAVE_LIB_KUBERNETES_KUBE_API_H_
#define HOSTWAVE_LIB_KUBERNETES_KUBE_API_H_

#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "hostwave/fleet.h"
#include "kubernetes/resources.h"
#include "net/http.h"
#include "net/json.h"

namespace hostwave {

// The objects of one list, all at `resource_version`.
struct ListResult {
  std::vector<Change> objects;
  std::string resource_version;
};

// Appends the objects of a response or watch event to `changes`.
absl::Status DecodeObjects(absl::string_view text,
                           std::vector<Change>& changes);

// The verbs of the Kubernetes API. Errors are as HttpResponse::status and
// HttpClient::Send give them. Thread-safe.
class KubeApi {
 public:
  // Returns the merge patch to apply to an object, or null for none.
  using Editor = absl::FunctionRef<absl::StatusOr<json>(const json&)>;

  explicit KubeApi(Endpoint endpoint) : http_(std::move(endpoint)) {}

  // The known resources that are installed, each at a served version.
  absl::StatusOr<std::vector<Resource>> Discover();

  // Never returns a partial list. Restarts if a continue token expires.
  absl::StatusOr<ListResult> List(const Resource& resource,
                                  absl::string_view field_selector = "",
                                  const std::stop_token& stop = {});

  // Passes the changes after `resource_version` to `sink` and advances it,
  // until the server ends the watch (OK) or it expires (OutOfRange).
  absl::Status Watch(const Resource& resource, std::string& resource_version,
                     const std::stop_token& stop,
                     absl::FunctionRef<void(std::vector<Change>)> sink);

  absl::StatusOr<json> Get(const std::string& path);
  // Retried on failure, so a duplicate of `object` must be harmless.
  absl::StatusOr<json> Create(const std::string& path, const json& object);

  // Reads an object and patches it at that resourceVersion, retrying on a
  // conflict. Returns the resulting object.
  absl::StatusOr<json> Edit(const std::string& path, Editor editor);

  HttpClient& http() { return http_; }

 private:
  absl::StatusOr<json> SendRequest(HttpRequest request);
  absl::StatusOr<ListResult> ListOnce(const Resource& resource,
                                      absl::string_view field_selector,
                                      const std::stop_token& stop);

  HttpClient http_;
};

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_KUBERNETES_KUBE_API_H_
