#include "gke/google_credentials.h"

#include <openssl/evp.h>
#include <openssl/pem.h>
#include <unistd.h>

#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/file.h"
#include "base/status.h"
#include "base/times.h"
#include "net/http.h"
#include "net/json.h"
#include "net/subprocess.h"

namespace hostwave {
namespace {

constexpr char kFormType[] = "application/x-www-form-urlencoded";
constexpr size_t kMaxFileBytes = 1 << 20;

// Requests a token from an OAuth token endpoint or the metadata server.
absl::StatusOr<Token> RequestToken(Endpoint endpoint, HttpRequest request) {
  request.idempotent = Idempotent::kYes;
  const absl::Time request_time = absl::Now();
  HOSTWAVE_ASSIGN_OR_RETURN(
      const HttpResponse response,
      HttpClient(std::move(endpoint), {.max_attempts = 2}).Send(request));
  const json reply = ParseObject(response.body).value_or(json());
  Token token = {.bearer = GetString(reply, "access_token")};
  if (!response.ok() || token.bearer.empty()) {
    // Quote only the OAuth error code: the rest may echo the request's secrets.
    const std::string code = GetString(reply, "error");
    const bool is_identifier =
        code.find_first_not_of("abcdefghijklmnopqrstuvwxyz_") == code.npos;
    return absl::UnauthenticatedError(
        absl::StrCat("no token was granted: HTTP ", response.code, " ",
                     is_identifier ? code : ""));
  }
  if (const int seconds = GetInt(reply, "expires_in"); seconds > 0) {
    token.expiry = request_time + absl::Seconds(seconds);
  }
  return token;
}

absl::StatusOr<std::string> SignRs256(const std::string& pem,
                                      const std::string& text) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> source(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  char no_passphrase[] = "";  // Prevents a prompt on the terminal.
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      PEM_read_bio_PrivateKey(source.get(), nullptr, nullptr, no_passphrase),
      EVP_PKEY_free);
  if (key == nullptr) return Invalid("its private_key is not a key in PEM");
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(
      EVP_MD_CTX_new(), EVP_MD_CTX_free);
  size_t size = EVP_PKEY_size(key.get());
  std::string signature(size, '\0');
  if (EVP_DigestSignInit(context.get(), nullptr, EVP_sha256(), nullptr,
                         key.get()) != 1 ||
      EVP_DigestSign(context.get(),
                     reinterpret_cast<unsigned char*>(signature.data()), &size,
                     reinterpret_cast<const unsigned char*>(text.data()),
                     text.size()) != 1) {
    return Invalid("its private_key cannot sign");
  }
  signature.resize(size);
  return signature;
}

absl::StatusOr<std::string> MakeServiceAccountGrant(const json& key,
                                                    const std::string& url) {
  const int64_t now = absl::ToUnixSeconds(absl::Now());
  const json header = {{"alg", "RS256"},
                       {"typ", "JWT"},
                       {"kid", GetString(key, "private_key_id")}};
  const json claims = {
      {"iss", GetString(key, "client_email")},
      {"scope", "https://www.googleapis.com/auth/cloud-platform"},
      {"aud", url},
      {"iat", now},
      {"exp", now + 3600}};
  const std::string text =
      absl::StrCat(absl::WebSafeBase64Escape(Serialize(header)), ".",
                   absl::WebSafeBase64Escape(Serialize(claims)));
  HOSTWAVE_ASSIGN_OR_RETURN(const std::string signature,
                            SignRs256(GetString(key, "private_key"), text));
  return absl::StrCat(
      "grant_type=", UrlEscape("urn:ietf:params:oauth:grant-type:jwt-bearer"),
      "&assertion=", text, ".", absl::WebSafeBase64Escape(signature));
}

std::string MakeUserGrant(const json& user) {
  return absl::StrCat(
      "grant_type=refresh_token&client_id=",
      UrlEscape(GetString(user, "client_id")),
      "&client_secret=", UrlEscape(GetString(user, "client_secret")),
      "&refresh_token=", UrlEscape(GetString(user, "refresh_token")));
}

// Empty if gcloud is not on PATH, or if an endpoint is overridden, since gcloud
// would still contact the default ones.
std::string FindGcloud(const GoogleEnvironment& environment) {
  if (ChooseEndpoints(environment).overridden) return "";
  const std::string directories = environment("PATH");
  for (const absl::string_view directory :
       absl::StrSplit(directories, ':', absl::SkipEmpty())) {
    std::string path = absl::StrCat(directory, "/gcloud");
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return "";
}

absl::StatusOr<std::string> RunGcloud(std::vector<std::string> argv) {
  argv.push_back("--quiet");
  HOSTWAVE_ASSIGN_OR_RETURN(SubprocessResult result,
                            RunSubprocess({.argv = std::move(argv)}));
  if (result.exit_code == 0) return std::move(result.out);
  // Omit its output, which contains tokens if HTTP logging is enabled.
  return absl::UnauthenticatedError(
      absl::StrCat("gcloud gave no token (exit status ", result.exit_code,
                   "); try `gcloud auth login`"));
}

absl::StatusOr<Token> ParseRawToken(const absl::StatusOr<std::string>& text) {
  HOSTWAVE_RETURN_IF_ERROR(text.status());
  // The expiry is unknown, so it is read again only after a server rejects it.
  Token token = {.bearer = std::string(absl::StripAsciiWhitespace(*text))};
  if (token.bearer.empty()) return Invalid("it holds no token");
  return token;
}

GoogleCredentials MakeGcloudCredentials(const std::string& gcloud) {
  // gcloud caches its token, so every call after the first forces a refresh.
  auto fetch = [gcloud, first = true]() mutable -> absl::StatusOr<Token> {
    std::vector<std::string> argv = {gcloud, "config", "config-helper",
                                     "--format=json"};
    if (!std::exchange(first, false)) argv.push_back("--force-auth-refresh");
    HOSTWAVE_ASSIGN_OR_RETURN(const std::string output, RunGcloud(argv));
    HOSTWAVE_ASSIGN_OR_RETURN(const json reply, ParseObject(output));
    HOSTWAVE_ASSIGN_OR_RETURN(
        Token token,
        ParseRawToken(GetString(reply, "credential", "access_token")));
    token.expiry =
        ParseTimestamp(GetString(reply, "credential", "token_expiry"))
            .value_or(absl::InfiniteFuture());
    return token;
  };
  return {.origin = "gcloud's account", .fetch = std::move(fetch)};
}

GoogleCredentials MakeMetadataCredentials(const std::string& url) {
  return {.origin = "the metadata server's account", .fetch = [url] {
            return RequestToken({.url = url,
                                 .proxy_url = "",
                                 .headers = {"Metadata-Flavor: Google"}},
                                {.path = "/computeMetadata/v1/instance/"
                                         "service-accounts/default/token",
                                 .timeout = absl::Seconds(10)});
          }};
}

absl::StatusOr<std::string> ChooseTokenUrl(
    const json& file, const GoogleEnvironment& environment) {
  const std::string token_uri = GetString(file, "token_uri");
  const GoogleEndpoints endpoints = ChooseEndpoints(environment);
  // A key's token_uri counts as a default: Google writes it into every key.
  if (!endpoints.overridden && !token_uri.empty()) return token_uri;
  if (!endpoints.token.empty()) return endpoints.token;
  return absl::FailedPreconditionError(
      "a Google endpoint is overridden, so the default token endpoint is not "
      "used: set CLOUDSDK_AUTH_TOKEN_HOST too");
}

absl::StatusOr<GoogleCredentials> LoadCredentialsFile(
    const std::string& path, const GoogleEnvironment& environment) {
  HOSTWAVE_ASSIGN_OR_RETURN(const std::string text,
                            ReadFile(path, kMaxFileBytes));
  HOSTWAVE_ASSIGN_OR_RETURN(const json file,
                            AddContext(path, ParseObject(text)));
  GoogleCredentials credentials = {
      .origin = path, .quota_project = GetString(file, "quota_project_id")};
  const std::string type = GetString(file, "type");
  if (type == "authorized_user" || type == "service_account") {
    HOSTWAVE_ASSIGN_OR_RETURN(
        const std::string url,
        AddContext(path, ChooseTokenUrl(file, environment)));
    credentials.fetch = [=]() -> absl::StatusOr<Token> {
      HOSTWAVE_ASSIGN_OR_RETURN(const std::string grant,
                                type == "service_account"
                                    ? MakeServiceAccountGrant(file, url)
                                    : MakeUserGrant(file));
      return RequestToken(
          {.url = url},
          {.method = "POST", .body = grant, .content_type = kFormType});
    };
    return credentials;
  }
  if (type.empty()) return Invalid(path, ": not a credentials file: no type");
  // Delegate federation and impersonation, which have many forms, to gcloud.
  const std::string gcloud = FindGcloud(environment);
  if (gcloud.empty()) {
    return absl::FailedPreconditionError(
        path +
        ": credentials of this type need gcloud on PATH, and no "
        "overridden endpoint");
  }
  credentials.fetch = [gcloud] {
    return ParseRawToken(RunGcloud(
        {gcloud, "auth", "application-default", "print-access-token"}));
  };
  return credentials;
}

// Empty if the variable is unset. The error does not quote the value, which may
// be the secret itself in place of its path.
absl::StatusOr<std::string> GetPathVariable(
    const char* variable, const GoogleEnvironment& environment) {
  std::string path = environment(variable);
  if (path.empty() || access(path.c_str(), F_OK) == 0) return path;
  return Invalid(variable, " must be the path of a file that exists");
}

// Empty if there is no such file.
absl::StatusOr<std::string> FindDefaultCredentials(
    const GoogleEnvironment& environment) {
  HOSTWAVE_ASSIGN_OR_RETURN(
      std::string path,
      GetPathVariable("GOOGLE_APPLICATION_CREDENTIALS", environment));
  if (!path.empty()) return path;
  path = environment("CLOUDSDK_CONFIG");
  if (path.empty()) path = environment("HOME") + "/.config/gcloud";
  path += "/application_default_credentials.json";
  return access(path.c_str(), F_OK) == 0 ? path : "";
}

}  // namespace

GoogleEndpoints ChooseEndpoints(const GoogleEnvironment& environment) {
  GoogleEndpoints endpoints;
  const auto read_override = [&](const char* variable) {
    const std::string url = environment(variable);
    endpoints.overridden = endpoints.overridden || !url.empty();
    return std::string(absl::StripSuffix(url, "/"));
  };
  for (const char* variable : kEndpointVariables)
    endpoints.services.push_back(read_override(variable));
  endpoints.token = read_override("CLOUDSDK_AUTH_TOKEN_HOST");
  const std::string host = read_override("GCE_METADATA_HOST");
  if (!host.empty()) endpoints.metadata = "http://" + host;
  if (endpoints.overridden) return endpoints;
  const bool in_cluster = !environment("KUBERNETES_SERVICE_HOST").empty();
  return {.services = {"https://container.googleapis.com",
                       "https://compute.googleapis.com/compute/v1",
                       "https://monitoring.googleapis.com",
                       "https://logging.googleapis.com",
                       "https://iam.googleapis.com"},
          .token = "https://oauth2.googleapis.com/token",
          .metadata = in_cluster ? "http://metadata.google.internal" : ""};
}

absl::StatusOr<GoogleCredentials> FindGoogleCredentials(
    const GoogleEnvironment& environment) {
  if (const std::string token = environment("CLOUDSDK_AUTH_ACCESS_TOKEN");
      !token.empty()) {
    return GoogleCredentials{.origin = "CLOUDSDK_AUTH_ACCESS_TOKEN",
                             .fetch = [token] { return ParseRawToken(token); }};
  }
  HOSTWAVE_ASSIGN_OR_RETURN(
      std::string path,
      GetPathVariable("CLOUDSDK_AUTH_ACCESS_TOKEN_FILE", environment));
  if (!path.empty()) {
    return GoogleCredentials{
        .origin = path, .fetch = [path] {
          return ParseRawToken(ReadFile(path, kMaxFileBytes));
        }};
  }
  HOSTWAVE_ASSIGN_OR_RETURN(path, FindDefaultCredentials(environment));
  if (!path.empty()) return LoadCredentialsFile(path, environment);
  if (const std::string url = ChooseEndpoints(environment).metadata;
      !url.empty()) {
    return MakeMetadataCredentials(url);
  }
  if (const std::string gcloud = FindGcloud(environment); !gcloud.empty()) {
    return MakeGcloudCredentials(gcloud);
  }
  return absl::FailedPreconditionError(
      "no Google credentials: run `gcloud auth application-default login`, or "
      "set GOOGLE_APPLICATION_CREDENTIALS or CLOUDSDK_AUTH_ACCESS_TOKEN_FILE");
}

}  // namespace hostwave
