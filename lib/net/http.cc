#include "net/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <condition_variable>
#include <cstdint>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "net/json.h"
#include "net/subprocess.h"

namespace hostwave {
namespace {

// Much larger than a page of any list that hostwave requests.
constexpr size_t kMaxBodyBytes = size_t{1} << 30;

// libcurl's options are variadic, and its integers must be of this type.
using CurlLong = long;  // NOLINT(google-runtime-int)

absl::StatusCode ToStatusCode(int http_code) {
  using enum absl::StatusCode;
  switch (http_code) {
    case 400:
    case 422:
      return kInvalidArgument;
    case 401:
      return kUnauthenticated;
    case 403:
      return kPermissionDenied;
    case 404:
      return kNotFound;
    case 409:
      return kAborted;
    case 410:
      return kOutOfRange;
    case 429:
      return kResourceExhausted;
    default:
      return http_code >= 500 ? kUnavailable : kFailedPrecondition;
  }
}

std::string ParseErrorMessage(const std::string& body) {
  const json root = json::parse(body, nullptr, false);
  for (const json* message :
       {&GetField(root, "message"), &GetField(root, "error", "message"),
        &GetField(root, "error")}) {
    if (message->is_string()) return message->get<std::string>();
  }
  return std::string(absl::StripAsciiWhitespace(body).substr(0, 300));
}

// The state of one attempt, passed to libcurl's write callback.
struct Transfer {
  CURL* easy;
  const HttpRequest& request;
  bool& streamed;
  HttpResponse response;
  absl::Status body_status;

  absl::Status ConsumeBody(absl::string_view data) {
    CurlLong code = 0;
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &code);
    response.code = static_cast<int>(code);
    if (request.on_data && response.ok()) {
      streamed = streamed || !data.empty();
      return request.on_data(data);
    }
    if (response.body.size() + data.size() > kMaxBodyBytes) {
      return absl::FailedPreconditionError("the reply is over 1 GiB");
    }
    response.body.append(data.data(), data.size());
    return absl::OkStatus();
  }

  static size_t OnData(char* data, size_t, size_t size, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    transfer.body_status = transfer.ConsumeBody({data, size});
    return transfer.body_status.ok() ? size : 0;
  }
};

void SetPem(CURL* easy, CURLoption option, const std::string& pem) {
  if (pem.empty()) return;
  curl_blob blob = {const_cast<char*>(pem.data()), pem.size(), CURL_BLOB_COPY};
  curl_easy_setopt(easy, option, &blob);
}

// The proxy that libcurl would take from the environment for `url`.
std::string GetEnvironmentProxy(absl::string_view url) {
  const bool is_https = absl::StartsWithIgnoreCase(url, "https://");
  for (const char* name :
       {is_https ? "https_proxy" : "http_proxy",
        is_https ? "HTTPS_PROXY" : "http_proxy", "all_proxy", "ALL_PROXY"}) {
    if (std::string proxy = GetEnv(name); !proxy.empty()) return proxy;
  }
  return "";
}

void SetProxy(CURL* easy, const Endpoint& endpoint) {
  std::string proxy = endpoint.proxy_url ? *endpoint.proxy_url
                                         : GetEnvironmentProxy(endpoint.url);
  // With socks5, kubectl lets the proxy resolve the host name. libcurl does so
  // only with socks5h.
  constexpr absl::string_view kSocks = "socks5://";
  if (absl::StartsWithIgnoreCase(proxy, kSocks))
    proxy.replace(0, kSocks.size(), "socks5h://");
  curl_easy_setopt(easy, CURLOPT_PROXY, proxy.c_str());
  // NO_PROXY applies only to a proxy from the environment.
  if (endpoint.proxy_url) curl_easy_setopt(easy, CURLOPT_NOPROXY, "");
}

// Sets the URL, proxy and CA. The returned list must outlive the transfer.
curl_slist* SetDestination(CURL* easy, const Endpoint& endpoint,
                           const std::string& path) {
  std::string url = endpoint.url;
  curl_slist* connect_to = nullptr;
  if (!endpoint.tls_server_name.empty()) {
    // Put tls_server_name in the URL, but connect to the original host.
    CURLU* parts = curl_url();
    char* host = nullptr;
    curl_url_set(parts, CURLUPART_URL, url.c_str(), 0);
    if (curl_url_get(parts, CURLUPART_HOST, &host, 0) == CURLUE_OK) {
      connect_to =
          curl_slist_append(nullptr, absl::StrCat("::", host, ":").c_str());
      url = absl::StrReplaceAll(
          url, {{absl::StrCat("//", host),
                 absl::StrCat("//", endpoint.tls_server_name)}});
    }
    curl_free(host);
    curl_url_cleanup(parts);
    curl_easy_setopt(easy, CURLOPT_CONNECT_TO, connect_to);
  }
  curl_easy_setopt(easy, CURLOPT_URL, (url + path).c_str());
  curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
  SetProxy(easy, endpoint);
  if (!endpoint.ca_pem.empty()) {
    SetPem(easy, CURLOPT_CAINFO_BLOB, endpoint.ca_pem);
    curl_easy_setopt(easy, CURLOPT_CAINFO, nullptr);
    curl_easy_setopt(easy, CURLOPT_CAPATH, nullptr);
  }
  if (endpoint.insecure) {
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, 0L);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, 0L);
  }
  return connect_to;
}

// The returned list must outlive the transfer.
curl_slist* SetHeadersAndBody(CURL* easy, const Endpoint& endpoint,
                              const HttpRequest& request, const Token& token) {
  std::vector<std::string> header_lines = endpoint.headers;
  header_lines.insert(header_lines.end(),
                      {"Accept: application/json", "Expect:"});
  if (!token.bearer.empty()) {
    header_lines.push_back("Authorization: Bearer " + token.bearer);
  }
  if (request.method != "GET") {
    header_lines.push_back("Content-Type: " + request.content_type);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request.method.c_str());
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request.body.data());
    curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE,
                     static_cast<curl_off_t>(request.body.size()));
  }
  curl_slist* headers = nullptr;
  for (const std::string& line : header_lines) {
    headers = curl_slist_append(headers, line.c_str());
  }
  curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
  curl_easy_setopt(easy, CURLOPT_USERAGENT, "hostwave");
  curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "gzip");
  SetPem(easy, CURLOPT_SSLCERT_BLOB, token.certificate_pem);
  SetPem(easy, CURLOPT_SSLKEY_BLOB, token.key_pem);
  // libcurl resends a request by itself if a reused connection fails.
  if (request.idempotent == Idempotent::kNo) {
    curl_easy_setopt(easy, CURLOPT_FRESH_CONNECT, 1L);
    curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, 1L);
  }
  return headers;
}

absl::Status CurlErrorToStatus(CURL* easy, CURLcode code,
                               const char* error_buffer) {
  const char* text =
      *error_buffer != '\0' ? error_buffer : curl_easy_strerror(code);
  CurlLong sent_bytes = 0;
  curl_easy_getinfo(easy, CURLINFO_REQUEST_SIZE, &sent_bytes);
  switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_SSL_CERTPROBLEM:
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
      return absl::FailedPreconditionError(text);
    default:
      return sent_bytes > 0 ? absl::UnknownError(text)
                            : absl::UnavailableError(text);
  }
}

bool IsRetryable(const absl::StatusOr<HttpResponse>& reply, bool idempotent) {
  if (reply.ok()) {
    return reply->code == 429 ||
           (idempotent && reply->code >= 500 && reply->code != 501);
  }
  return absl::IsUnavailable(reply.status()) ||
         (idempotent && absl::IsUnknown(reply.status()));
}

// A URL may carry a user and password before its host.
std::string StripUserInfo(absl::string_view url) {
  const size_t at = url.rfind('@');
  return std::string(at == url.npos ? url : url.substr(at + 1));
}

}  // namespace

// A multi handle, which owns the sockets and can be woken from another thread.
class HttpClient::Connection {
 public:
  Connection() = default;
  Connection(const Connection&) = delete;
  ~Connection() {
    curl_easy_cleanup(easy_);
    curl_multi_cleanup(multi_);
  }

  CURL* Reset() {
    curl_easy_reset(easy_);
    return easy_;
  }

  CURLcode Perform(const std::stop_token& stop) {
    const std::stop_callback wake(stop, [this] { curl_multi_wakeup(multi_); });
    curl_multi_add_handle(multi_, easy_);
    const absl::Cleanup remove = [this] {
      curl_multi_remove_handle(multi_, easy_);
    };
    int count = 0;
    while (!stop.stop_requested() &&
           curl_multi_perform(multi_, &count) == CURLM_OK) {
      if (const CURLMsg* done = curl_multi_info_read(multi_, &count)) {
        return done->data.result;
      }
      curl_multi_poll(multi_, nullptr, 0, 10'000, nullptr);
    }
    return CURLE_ABORTED_BY_CALLBACK;
  }

 private:
  CURL* const easy_ = curl_easy_init();
  CURLM* const multi_ = curl_multi_init();
};

absl::Status HttpResponse::status() const {
  if (ok()) return absl::OkStatus();
  return {ToStatusCode(code),
          absl::StrCat("HTTP ", code, ": ", ParseErrorMessage(body))};
}

void Sleep(absl::Duration duration, std::stop_token stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, std::move(stop),
                                         absl::ToChronoMicroseconds(duration),
                                         [] { return false; });
}

std::string UrlEscape(absl::string_view text) {
  if (text.empty()) return "";
  const std::unique_ptr<char, decltype(&curl_free)> escaped(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())),
      curl_free);
  return escaped.get();
}

HttpClient::HttpClient(Endpoint endpoint, RetryPolicy policy)
    : endpoint_(std::move(endpoint)), policy_(std::move(policy)) {}

HttpClient::~HttpClient() = default;

absl::StatusOr<HttpResponse> HttpClient::Send(const HttpRequest& request) {
  bool refreshed = false;
  absl::Duration backoff = policy_.initial_backoff;
  for (int attempt = 1;; ++attempt) {
    Token token;
    if (endpoint_.token_source != nullptr) {
      absl::StatusOr<Token> current = endpoint_.token_source->Get();
      if (!current.ok()) {
        return absl::UnauthenticatedError(current.status().message());
      }
      token = *std::move(current);
    }
    bool streamed = false;
    absl::StatusOr<HttpResponse> reply = SendOnce(request, token, streamed);
    if (reply.ok() && reply->code == 401 && endpoint_.token_source != nullptr) {
      endpoint_.token_source->Invalidate(token);
      if (!std::exchange(refreshed, true)) continue;
    }
    const absl::Duration wait =
        std::max(backoff, reply.ok() ? reply->retry_after : absl::Duration());
    if (!request.retry || streamed || attempt >= policy_.max_attempts ||
        wait > policy_.max_backoff ||
        !IsRetryable(reply, request.idempotent == Idempotent::kYes)) {
      return AddContext(StripUserInfo(endpoint_.url), std::move(reply));
    }
    policy_.sleep(wait, request.stop);
    backoff = std::min(2 * backoff, policy_.max_backoff);
  }
}

absl::StatusOr<std::string> HttpClient::FetchBody(const HttpRequest& request) {
  HOSTWAVE_ASSIGN_OR_RETURN(HttpResponse response, Send(request));
  HOSTWAVE_RETURN_IF_ERROR(response.status());
  return std::move(response.body);
}

absl::StatusOr<HttpResponse> HttpClient::SendOnce(const HttpRequest& request,
                                                  const Token& token,
                                                  bool& streamed) {
  std::unique_lock lock(mutex_);
  if (idle_connections_.empty())
    idle_connections_.push_back(std::make_unique<Connection>());
  std::unique_ptr<Connection> connection = std::move(idle_connections_.back());
  idle_connections_.pop_back();
  lock.unlock();

  CURL* easy = connection->Reset();
  curl_slist* connect_to = SetDestination(easy, endpoint_, request.path);
  curl_slist* headers = SetHeadersAndBody(easy, endpoint_, request, token);
  const absl::Cleanup return_to_pool = [&] {
    connection->Reset();
    curl_slist_free_all(connect_to);
    curl_slist_free_all(headers);
    lock.lock();
    idle_connections_.push_back(std::move(connection));
  };
  Transfer transfer = {.easy = easy, .request = request, .streamed = streamed};
  char error_buffer[CURL_ERROR_SIZE] = "";
  curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, &Transfer::OnData);
  curl_easy_setopt(easy, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, error_buffer);
  curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, 256L << 10);
  // A watch can be idle for minutes, so only TCP keepalive detects a dead peer.
  curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
  curl_easy_setopt(easy, CURLOPT_TCP_KEEPIDLE, 10L);
  curl_easy_setopt(easy, CURLOPT_TCP_KEEPINTVL, 3L);
  curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, 10L);
  curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS,
                   CurlLong{absl::ToInt64Milliseconds(request.timeout)});

  const CURLcode code = connection->Perform(request.stop);
  HOSTWAVE_RETURN_IF_ERROR(transfer.body_status);
  if (code == CURLE_ABORTED_BY_CALLBACK) return absl::CancelledError("stopped");
  if (code != CURLE_OK) return CurlErrorToStatus(easy, code, error_buffer);
  // Sets `response.code` if there was no body.
  HOSTWAVE_RETURN_IF_ERROR(transfer.ConsumeBody(""));

  HttpResponse& response = transfer.response;
  curl_off_t seconds = 0;
  curl_easy_getinfo(easy, CURLINFO_RETRY_AFTER, &seconds);
  response.retry_after = absl::Seconds(std::max<int64_t>(seconds, 0));
  // Some servers quote the credential that they reject.
  if (!response.ok() && !token.bearer.empty()) {
    absl::StrReplaceAll({{token.bearer, "[token]"}}, &response.body);
  }
  return std::move(response);
}

}  // namespace hostwave
