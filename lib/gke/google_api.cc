#include "gke/google_api.h"

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "gke/google_credentials.h"
#include "net/subprocess.h"

namespace hostwave {
namespace {

// GKE sends 400 for a busy cluster, and Compute Engine 403 for a rate limit.
bool IsTransientRejection(const HttpResponse& response) {
  if (response.code == 429) return true;
  for (const char* marker :
       {"CLUSTER_ALREADY_HAS_OPERATION", "incompatible operation",
        "currently being created, deleted, updated or repaired",
        "try again once it is done", "\"ABORTED\"", "ateLimitExceeded",
        "resourceNotReady"}) {
    if (absl::StrContains(response.body, marker)) return true;
  }
  return false;
}

// Maps a failure to one of the codes that google_api.h lists.
absl::StatusCode ClassifyFailure(const absl::StatusOr<HttpResponse>& reply) {
  using enum absl::StatusCode;
  if (!reply.ok()) {
    const absl::StatusCode code = reply.status().code();
    return code == kUnknown || code == kUnauthenticated ? code : kUnavailable;
  }
  if (reply->code >= 500 || reply->code == 408) return kUnknown;
  if (IsTransientRejection(*reply)) return kUnavailable;
  const absl::StatusCode code = reply->status().code();
  return code == kUnauthenticated || code == kPermissionDenied ||
                 code == kNotFound
             ? code
             : kInvalidArgument;
}

}  // namespace

absl::StatusOr<std::string> GoogleApi::Send(GoogleService service,
                                            const HttpRequest& request) const {
  const auto index = static_cast<size_t>(service);
  if (clients_[index] == nullptr) {
    return absl::UnimplementedError(
        absl::StrCat("another Google endpoint is overridden, so no default one "
                     "is used: set ",
                     kEndpointVariables[index], " too"));
  }
  absl::StatusOr<HttpResponse> reply = clients_[index]->Send(request);
  if (reply.ok() && reply->ok()) return std::move(reply->body);
  absl::StatusCode code = ClassifyFailure(reply);
  if (code == absl::StatusCode::kUnknown &&
      request.idempotent == Idempotent::kYes) {
    code = absl::StatusCode::kUnavailable;
  }
  const absl::Status failure(
      code, (reply.ok() ? reply->status() : reply.status()).message());
  const bool is_auth_error =
      absl::IsUnauthenticated(failure) || absl::IsPermissionDenied(failure);
  return is_auth_error
             ? AddContext(absl::StrCat("using ", credentials_origin_), failure)
             : failure;
}

absl::StatusOr<GoogleApi> GoogleApi::Create() {
  HOSTWAVE_ASSIGN_OR_RETURN(const GoogleCredentials credentials,
                            FindGoogleCredentials(GetEnv));
  Endpoint endpoint = {.token_source =
                           std::make_shared<TokenSource>(credentials.fetch)};
  if (!credentials.quota_project.empty()) {
    endpoint.headers.push_back("X-Goog-User-Project: " +
                               UrlEscape(credentials.quota_project));
  }
  GoogleApi api;
  api.credentials_origin_ = credentials.origin;
  for (const std::string& url : ChooseEndpoints(GetEnv).services) {
    endpoint.url = url;
    auto& client = api.clients_.emplace_back();
    if (url.empty()) continue;
    // Few attempts, since these calls block the runner.
    client =
        std::make_unique<HttpClient>(endpoint, RetryPolicy{.max_attempts = 4});
  }
  return api;
}

absl::StatusOr<json> GoogleApi::Read(GoogleService service,
                                     const std::string& path,
                                     const std::string& body) const {
  HOSTWAVE_ASSIGN_OR_RETURN(
      const std::string text,
      Send(service, {.method = body.empty() ? "GET" : "POST",
                     .path = path,
                     .body = body,
                     .idempotent = Idempotent::kYes}));
  return ParseObject(text);
}

absl::StatusOr<std::string> GoogleApi::Write(GoogleService service,
                                             const std::string& method,
                                             const std::string& path,
                                             const std::string& body) const {
  return Send(service,
              {.method = method, .path = path, .body = body, .retry = false});
}

}  // namespace hostwave
