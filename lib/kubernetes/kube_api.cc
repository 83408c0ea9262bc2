#include "kubernetes/kube_api.h"

#include <map>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "hostwave/load.h"
#include "simdjson.h"

namespace hostwave {
namespace {

constexpr int kPageSize = 1000;
constexpr int kWatchSeconds = 420;

// The strings at two JSON pointers into a list page or a watch event, without
// parsing its objects. The second is empty if `optional` does not exist.
absl::StatusOr<std::pair<std::string, std::string>> ReadEnvelope(
    absl::string_view text, std::string_view required,
    std::string_view optional) {
  const simdjson::padded_string padded(text.data(), text.size());
  simdjson::ondemand::parser parser;
  auto document = parser.iterate(padded);
  std::string_view value;
  simdjson::error_code error = document.at_pointer(required).get(value);
  std::string first(value);
  if (error == simdjson::SUCCESS) {
    value = "";
    error = document.at_pointer(optional).get(value);
    if (error == simdjson::SUCCESS || error == simdjson::NO_SUCH_FIELD) {
      return std::pair(std::move(first), std::string(value));
    }
  }
  return absl::DataLossError(absl::StrCat("not a Kubernetes API response: ",
                                          simdjson::error_message(error)));
}

absl::Status DecodeEvent(absl::string_view line, std::string& resource_version,
                         std::vector<Change>& changes) {
  HOSTWAVE_ASSIGN_OR_RETURN(
      auto envelope,
      ReadEnvelope(line, "/type", "/object/metadata/resourceVersion"));
  auto& [type, version] = envelope;
  if (type == "ERROR") {
    return absl::OutOfRangeError(
        GetString(json::parse(line, nullptr, false), "object", "message"));
  }
  if (type != "BOOKMARK")
    HOSTWAVE_RETURN_IF_ERROR(DecodeObjects(line, changes));
  resource_version = std::move(version);
  return absl::OkStatus();
}

// The versions of a group, the preferred one first.
std::vector<std::string> GetGroupVersions(const json& groups,
                                          const std::string& name) {
  std::vector<std::string> versions;
  for (const json& group : GetField(groups, "groups")) {
    if (GetField(group, "name") != name) continue;
    versions.push_back(GetString(group, "preferredVersion", "version"));
    for (const json& version : GetField(group, "versions")) {
      versions.push_back(GetString(version, "version"));
    }
  }
  return versions;
}

}  // namespace

absl::Status DecodeObjects(absl::string_view text,
                           std::vector<Change>& changes) {
  return ParseChanges(text, "the API server", [&](Change change) {
    changes.push_back(std::move(change));
    return absl::OkStatus();
  });
}

// Probing with a list request would not work: RBAC denies it before the server
// checks that the resource exists.
absl::StatusOr<std::vector<Resource>> KubeApi::Discover() {
  HOSTWAVE_ASSIGN_OR_RETURN(const json groups, Get("/apis"));
  std::map<std::string, json> resource_lists;
  std::vector<Resource> installed;
  for (Resource resource : GetKnownResources()) {
    for (const std::string& version :
         GetGroupVersions(groups, resource.group)) {
      if (!resource.version.empty()) break;
      const auto path = absl::StrCat("/apis/", resource.group, "/", version);
      if (!resource_lists.contains(path)) {
        absl::StatusOr<json> reply = Get(path);
        if (absl::IsNotFound(reply.status())) continue;
        HOSTWAVE_ASSIGN_OR_RETURN(resource_lists[path], std::move(reply));
      }
      for (const json& served : GetField(resource_lists[path], "resources")) {
        if (GetField(served, "name") == resource.plural)
          resource.version = version;
      }
    }
    if (!resource.version.empty()) installed.push_back(std::move(resource));
  }
  return installed;
}

absl::StatusOr<ListResult> KubeApi::List(const Resource& resource,
                                         absl::string_view field_selector,
                                         const std::stop_token& stop) {
  constexpr int kMaxAttempts = 4;
  for (int attempt = 1;; ++attempt) {
    absl::StatusOr<ListResult> list = ListOnce(resource, field_selector, stop);
    if (!absl::IsOutOfRange(list.status()) || attempt == kMaxAttempts) {
      return AddContext("cannot list " + resource.GetName(), std::move(list));
    }
  }
}

absl::StatusOr<ListResult> KubeApi::ListOnce(const Resource& resource,
                                             absl::string_view field_selector,
                                             const std::stop_token& stop) {
  std::string base_path =
      absl::StrCat(resource.GetPath(), "?limit=", kPageSize);
  if (!field_selector.empty()) {
    absl::StrAppend(&base_path, "&fieldSelector=", UrlEscape(field_selector));
  }
  HttpRequest request = {.path = base_path,
                         .idempotent = Idempotent::kYes,
                         .timeout = absl::Minutes(5),
                         .stop = stop};
  ListResult list;
  while (true) {
    HOSTWAVE_ASSIGN_OR_RETURN(const std::string page, http_.FetchBody(request));
    HOSTWAVE_ASSIGN_OR_RETURN(
        const auto envelope,
        ReadEnvelope(page, "/metadata/resourceVersion", "/metadata/continue"));
    const auto& [version, next] = envelope;
    HOSTWAVE_RETURN_IF_ERROR(DecodeObjects(page, list.objects));
    list.resource_version = version;
    if (next.empty()) return list;
    request.path = absl::StrCat(base_path, "&continue=", UrlEscape(next));
  }
}

absl::Status KubeApi::Watch(const Resource& resource,
                            std::string& resource_version,
                            const std::stop_token& stop,
                            absl::FunctionRef<void(std::vector<Change>)> sink) {
  std::string buffer;
  const auto read_lines = [&](absl::string_view data) {
    buffer.append(data.data(), data.size());
    if (data.find('\n') == data.npos) return absl::OkStatus();
    const size_t end = buffer.rfind('\n');
    std::vector<Change> changes;
    for (const absl::string_view line : absl::StrSplit(
             absl::string_view(buffer.data(), end), '\n', absl::SkipEmpty())) {
      HOSTWAVE_RETURN_IF_ERROR(DecodeEvent(line, resource_version, changes));
    }
    buffer.erase(0, end + 1);
    sink(std::move(changes));
    return absl::OkStatus();
  };
  const HttpRequest request = {
      .path = absl::StrCat(
          resource.GetPath(),
          "?watch=true&allowWatchBookmarks=true&timeoutSeconds=", kWatchSeconds,
          "&resourceVersion=", UrlEscape(resource_version)),
      .idempotent = Idempotent::kYes,
      .timeout = absl::Seconds(kWatchSeconds + 30),
      .retry = false,
      .stop = stop,
      .on_data = read_lines};
  return http_.FetchBody(request).status();
}

absl::StatusOr<json> KubeApi::Get(const std::string& path) {
  return SendRequest({.path = path});
}

absl::StatusOr<json> KubeApi::Create(const std::string& path,
                                     const json& object) {
  return SendRequest(
      {.method = "POST", .path = path, .body = Serialize(object)});
}

absl::StatusOr<json> KubeApi::Edit(const std::string& path, Editor editor) {
  constexpr int kMaxAttempts = 8;
  for (int attempt = 1;; ++attempt) {
    HOSTWAVE_ASSIGN_OR_RETURN(json object, Get(path));
    HOSTWAVE_ASSIGN_OR_RETURN(json patch, editor(object));
    if (patch.is_null()) return object;
    patch["metadata"]["resourceVersion"] =
        GetString(object, "metadata", "resourceVersion");
    absl::StatusOr<json> patched =
        SendRequest({.method = "PATCH",
                     .path = path + "?fieldManager=hostwave",
                     .body = Serialize(patch),
                     .content_type = "application/merge-patch+json"});
    if (!absl::IsAborted(patched.status()) || attempt == kMaxAttempts) {
      return patched;
    }
  }
}

absl::StatusOr<json> KubeApi::SendRequest(HttpRequest request) {
  request.idempotent = Idempotent::kYes;
  HOSTWAVE_ASSIGN_OR_RETURN(const std::string body, http_.FetchBody(request));
  json reply = json::parse(body, nullptr, false);
  if (!reply.is_object()) {
    return absl::DataLossError(
        absl::StrCat(request.path, ": not a Kubernetes API response"));
  }
  return reply;
}

}  // namespace hostwave
