#ifndef HOSTWAVE_LIB_NET_HTTP_H_
#define HOSTWAVE_LIB_NET_HTTP_H_

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "net/token.h"

namespace hostwave {

// The address, TLS settings and credentials of one server.
struct Endpoint {
  std::string url;     // "https://host:port", with any path prefix.
  std::string ca_pem;  // Empty means the system's roots.
  bool insecure = false;
  // The name in the server's certificate, if it differs from the URL's host.
  std::string tls_server_name;
  // If unset, HTTPS_PROXY and NO_PROXY apply. Empty disables the proxy.
  std::optional<std::string> proxy_url;
  std::vector<std::string> headers;  // "Name: value", on every request.
  std::shared_ptr<TokenSource> token_source;  // Null sends no credential.
};

// Whether a request may be sent again when it is unknown if it took effect.
enum class Idempotent { kNo, kYes };

struct HttpRequest {
  std::string method = "GET";
  std::string path;  // With its query; appended to the endpoint's URL.
  std::string body;
  std::string content_type = "application/json";
  Idempotent idempotent = Idempotent::kNo;
  absl::Duration timeout = absl::Minutes(1);  // Of each attempt.
  // False disables retries, except for the one after the first 401.
  bool retry = true;
  // Interrupts the request or its backoff, with Cancelled.
  std::stop_token stop;
  // If set, receives the body of a 2xx response in chunks, and its error aborts
  // the request. There is no retry after the first chunk.
  std::function<absl::Status(absl::string_view)> on_data;
};

struct HttpResponse {
  int code = 0;
  std::string body;
  absl::Duration retry_after;  // Zero without a Retry-After header.

  bool ok() const { return code >= 200 && code < 300; }
  // OK, or an error with the matching code and the server's own message, from
  // a Kubernetes Status, a Google error or plain text.
  absl::Status status() const;
};

// Returns early if a stop is requested.
void Sleep(absl::Duration duration, std::stop_token stop);

struct RetryPolicy {
  int max_attempts = 6;
  // Doubles after each attempt.
  absl::Duration initial_backoff = absl::Milliseconds(200);
  // A response with a longer Retry-After is returned to the caller.
  absl::Duration max_backoff = absl::Seconds(30);
  std::function<void(absl::Duration, std::stop_token)> sleep = Sleep;
};

// Escapes text for one segment of a path, or one value of a query.
std::string UrlEscape(absl::string_view text);

// A client of one endpoint, with a connection pool. It follows no redirect, and
// its errors contain no credential. Thread-safe.
class HttpClient {
 public:
  explicit HttpClient(Endpoint endpoint, RetryPolicy policy = {});
  ~HttpClient();

  // Retries any request if it was never sent, on 429, and once with a new token
  // on 401; an idempotent one also on 5xx or a lost response. Returns the last
  // response, whatever its code. Without a response, the error is Unknown if
  // the request may have taken effect; any other code means that it did not.
  absl::StatusOr<HttpResponse> Send(const HttpRequest& request);

  // As Send, but returns only the body. A code other than 2xx is an error.
  absl::StatusOr<std::string> FetchBody(const HttpRequest& request);

 private:
  class Connection;

  absl::StatusOr<HttpResponse> SendOnce(const HttpRequest& request,
                                        const Token& token, bool& streamed);

  const Endpoint endpoint_;
  const RetryPolicy policy_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_connections_;
};

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_NET_HTTP_H_
