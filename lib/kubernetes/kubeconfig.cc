#include "kubernetes/kubeconfig.h"

#include <filesystem>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/file.h"
#include "base/status.h"
#include "base/times.h"
#include "base/yaml.h"
#include "net/json.h"
#include "net/subprocess.h"

namespace hostwave {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxFileBytes = size_t{64} << 20;

// A cluster, user or context, with the file that its paths are relative to.
struct ConfigEntry {
  json fields;
  fs::path file;

  std::string ResolvePath(const std::string& relative) const {
    return file.parent_path() / relative;
  }
};

// Merges kubeconfig files. The first to define a name or current-context wins.
struct MergedConfig {
  absl::Status AddFile(const std::string& path) {
    HOSTWAVE_ASSIGN_OR_RETURN(const std::string yaml,
                              ReadFile(path, kMaxFileBytes));
    HOSTWAVE_ASSIGN_OR_RETURN(const std::string text,
                              AddContext(path, YamlToJson(yaml)));
    const json config = json::parse(text, nullptr, false);
    if (current_context.empty())
      current_context = GetString(config, "current-context");
    for (const std::string kind : {"cluster", "user", "context"}) {
      for (const json& item : GetField(config, kind + "s")) {
        entries.try_emplace(
            {kind, GetString(item, "name")},
            ConfigEntry{GetField(item, kind), fs::absolute(path)});
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<ConfigEntry> FindEntry(const std::string& kind,
                                        const std::string& name) const {
    const auto found = entries.find({kind, name});
    if (found != entries.end()) return found->second;
    return Invalid("there is no ", kind, " named \"", name, "\"");
  }

  std::map<std::pair<std::string, std::string>, ConfigEntry> entries;
  std::string current_context;
};

// PEM that is given in base64 as `key`-data, or in the file that `key` names.
absl::StatusOr<std::string> ReadPem(const ConfigEntry& entry,
                                    const std::string& key) {
  std::string pem;
  if (!absl::Base64Unescape(GetString(entry.fields, key + "-data"), &pem)) {
    return Invalid(key, "-data is not base64");
  }
  const std::string path = GetString(entry.fields, key);
  if (!pem.empty() || path.empty()) return pem;
  return ReadFile(entry.ResolvePath(path), kMaxFileBytes);
}

// The token expires after a minute, so that rotated files are read again.
absl::StatusOr<Token> ReadToken(const ConfigEntry& user) {
  Token token = {.bearer = GetString(user.fields, "token"),
                 .expiry = absl::Now() + absl::Minutes(1)};
  if (const std::string path = GetString(user.fields, "tokenFile");
      !path.empty()) {
    HOSTWAVE_ASSIGN_OR_RETURN(token.bearer,
                              ReadFile(user.ResolvePath(path), kMaxFileBytes));
  }
  absl::StripAsciiWhitespace(&token.bearer);
  HOSTWAVE_ASSIGN_OR_RETURN(token.certificate_pem,
                            ReadPem(user, "client-certificate"));
  HOSTWAVE_ASSIGN_OR_RETURN(token.key_pem, ReadPem(user, "client-key"));
  return token;
}

absl::StatusOr<Endpoint> ReadCluster(const ConfigEntry& cluster) {
  const std::string server = GetString(cluster.fields, "server");
  if (server.empty()) return Invalid("the cluster has no server");
  Endpoint endpoint = {
      .url = absl::StrCat(absl::StrContains(server, "://") ? "" : "https://",
                          absl::StripSuffix(server, "/")),
      .insecure = GetField(cluster.fields, "insecure-skip-tls-verify") == true,
      .tls_server_name = GetString(cluster.fields, "tls-server-name")};
  HOSTWAVE_ASSIGN_OR_RETURN(endpoint.ca_pem,
                            ReadPem(cluster, "certificate-authority"));
  if (endpoint.insecure && !endpoint.ca_pem.empty()) {
    return Invalid(
        "the cluster has both a certificate authority and "
        "insecure-skip-tls-verify");
  }
  std::string proxy = GetString(cluster.fields, "proxy-url");
  if (!proxy.empty()) endpoint.proxy_url = std::move(proxy);
  return endpoint;
}

absl::Status AddImpersonation(const json& user, Endpoint& endpoint) {
  std::vector<std::pair<std::string, json>> fields = {
      {"User", GetField(user, "as")}, {"Uid", GetField(user, "as-uid")}};
  for (const json& group : GetField(user, "as-groups")) {
    fields.emplace_back("Group", group);
  }
  for (const auto& extra : GetField(user, "as-user-extra").items()) {
    for (const json& value : extra.value()) {
      fields.emplace_back("Extra-" + UrlEscape(extra.key()), value);
    }
  }
  for (const auto& [name, value] : fields) {
    if (value.is_null() || value == "") continue;
    if (!value.is_string() ||
        value.get<std::string>().find_first_of("\r\n") != std::string::npos) {
      return Invalid("a name to impersonate is not one line of text");
    }
    endpoint.headers.push_back(
        absl::StrCat("Impersonate-", name, ": ", value.get<std::string>()));
  }
  return absl::OkStatus();
}

// The cluster's settings for an exec plug-in; null if it has none.
json FindExecExtension(const ConfigEntry& cluster) {
  for (const json& extension : GetField(cluster.fields, "extensions")) {
    if (GetField(extension, "name") == "client.authentication.k8s.io/exec")
      return GetField(extension, "extension");
  }
  return nullptr;
}

std::string ToArgument(const json& value) {
  return value.is_string() ? value.get<std::string>() : Serialize(value);
}

// The command of the user's `exec` plug-in, which is never given a terminal.
Subprocess BuildPluginCommand(const ConfigEntry& user,
                              const ConfigEntry& cluster,
                              const Endpoint& endpoint) {
  const json& exec = GetField(user.fields, "exec");
  std::string program = GetString(exec, "command");
  if (absl::StrContains(program, '/')) program = user.ResolvePath(program);
  Subprocess command = {.argv = {program}, .timeout = absl::Minutes(3)};
  for (const json& argument : GetField(exec, "args"))
    command.argv.push_back(ToArgument(argument));
  for (const json& variable : GetField(exec, "env")) {
    command.env[GetString(variable, "name")] =
        ToArgument(GetField(variable, "value"));
  }
  json info = {{"apiVersion", GetField(exec, "apiVersion")},
               {"kind", "ExecCredential"},
               {"spec", {{"interactive", false}}}};
  if (GetField(exec, "provideClusterInfo") == true) {
    info["spec"]["cluster"] = {
        {"server", endpoint.url},
        {"tls-server-name", endpoint.tls_server_name},
        {"insecure-skip-tls-verify", endpoint.insecure},
        {"certificate-authority-data", absl::Base64Escape(endpoint.ca_pem)},
        {"proxy-url", endpoint.proxy_url.value_or("")}};
    if (const json config = FindExecExtension(cluster); !config.is_null())
      info["spec"]["cluster"]["config"] = config;
  }
  command.env["KUBERNETES_EXEC_INFO"] = Serialize(info);
  return command;
}

// No error quotes the plug-in's output, which may hold a credential.
absl::StatusOr<Token> RunPlugin(const Subprocess& command,
                                const std::string& install_hint) {
  const absl::StatusOr<SubprocessResult> result = RunSubprocess(command);
  if (absl::IsNotFound(result.status()))
    return Invalid("not found. ", install_hint);
  HOSTWAVE_RETURN_IF_ERROR(result.status());
  if (result->exit_code != 0) {
    return Invalid("exit status ", result->exit_code, ": ",
                   absl::StripAsciiWhitespace(result->err).substr(0, 1000));
  }
  const json status =
      GetField(json::parse(result->out, nullptr, false), "status");
  Token token = {.bearer = GetString(status, "token"),
                 .certificate_pem = GetString(status, "clientCertificateData"),
                 .key_pem = GetString(status, "clientKeyData")};
  if (token.bearer.empty() && token.key_pem.empty()) {
    return Invalid("it printed no ExecCredential with a token or certificate");
  }
  const std::string expiry = GetString(status, "expirationTimestamp");
  if (!expiry.empty()) {
    HOSTWAVE_ASSIGN_OR_RETURN(token.expiry, ParseTimestamp(expiry));
  }
  return token;
}

absl::Status AddUser(const ConfigEntry& user, const ConfigEntry& cluster,
                     Endpoint& endpoint) {
  HOSTWAVE_RETURN_IF_ERROR(AddImpersonation(user.fields, endpoint));
  // Like kubectl, send no credential without TLS.
  if (!absl::StartsWithIgnoreCase(endpoint.url, "https://")) {
    return absl::OkStatus();
  }
  for (const char* unsupported : {"auth-provider", "password"}) {
    if (!GetField(user.fields, unsupported).is_null()) {
      return Invalid("the user's ", unsupported,
                     " is not supported: use an exec plug-in, a token or a "
                     "client certificate");
    }
  }
  HOSTWAVE_ASSIGN_OR_RETURN(const Token static_token, ReadToken(user));
  const json& exec = GetField(user.fields, "exec");
  if (exec.is_null() || !static_token.bearer.empty() ||
      !static_token.key_pem.empty()) {
    endpoint.token_source =
        std::make_shared<TokenSource>([user] { return ReadToken(user); });
  } else {
    endpoint.token_source = std::make_shared<TokenSource>(
        [command = BuildPluginCommand(user, cluster, endpoint),
         install_hint = GetString(exec, "installHint")] {
          return AddContext("the credential plug-in " + command.argv[0],
                            RunPlugin(command, install_hint));
        });
  }
  return absl::OkStatus();
}

absl::StatusOr<KubeConfig> ResolveContext(const MergedConfig& merged,
                                          std::string name) {
  if (name.empty()) name = merged.current_context;
  if (name.empty()) return Invalid("there is no current-context");
  HOSTWAVE_ASSIGN_OR_RETURN(const ConfigEntry context,
                            merged.FindEntry("context", name));
  const std::string cluster_name = GetString(context.fields, "cluster");
  KubeConfig config = {
      .gke_name = cluster_name.starts_with("gke_") ? cluster_name : name};
  HOSTWAVE_ASSIGN_OR_RETURN(const ConfigEntry cluster,
                            merged.FindEntry("cluster", cluster_name));
  HOSTWAVE_ASSIGN_OR_RETURN(config.endpoint, ReadCluster(cluster));
  if (name = GetString(context.fields, "user"); !name.empty()) {
    HOSTWAVE_ASSIGN_OR_RETURN(const ConfigEntry user,
                              merged.FindEntry("user", name));
    HOSTWAVE_RETURN_IF_ERROR(AddUser(user, cluster, config.endpoint));
  }
  return config;
}

absl::StatusOr<KubeConfig> LoadInClusterConfig(const fs::path& directory) {
  std::string host = GetEnv("KUBERNETES_SERVICE_HOST");
  if (absl::StrContains(host, ':')) host = absl::StrCat("[", host, "]");
  const std::string server =
      absl::StrCat(host, ":", GetEnv("KUBERNETES_SERVICE_PORT"));
  const ConfigEntry service_account = {
      .fields = {{"server", server},
                 {"certificate-authority", "ca.crt"},
                 {"tokenFile", "token"}},
      .file = directory / "token"};
  KubeConfig config;
  HOSTWAVE_ASSIGN_OR_RETURN(config.endpoint, ReadCluster(service_account));
  HOSTWAVE_RETURN_IF_ERROR(
      AddUser(service_account, service_account, config.endpoint));
  return config;
}

}  // namespace

absl::StatusOr<KubeConfig> LoadKubeConfig(
    const ClusterOptions& options,
    const std::string& service_account_directory) {
  std::vector<std::string> paths = {options.kubeconfig};
  if (options.kubeconfig.empty()) {
    paths = absl::StrSplit(GetEnv("KUBECONFIG"), ':', absl::SkipEmpty());
    if (paths.empty()) paths = {GetEnv("HOME") + "/.kube/config"};
    const std::string searched_paths = absl::StrJoin(paths, ", ");
    std::erase_if(paths, [](const std::string& path) {
      std::error_code error;
      return !fs::exists(path, error) && !error;
    });
    if (paths.empty()) {
      if (options.context.empty() &&
          !GetEnv("KUBERNETES_SERVICE_HOST").empty()) {
        return LoadInClusterConfig(service_account_directory);
      }
      return absl::NotFoundError("there is no kubeconfig at " + searched_paths);
    }
  }
  MergedConfig merged;
  for (const std::string& path : paths) {
    HOSTWAVE_RETURN_IF_ERROR(merged.AddFile(path));
  }
  return AddContext(absl::StrJoin(paths, ", "),
                    ResolveContext(merged, options.context));
}

}  // namespace hostwave
