#include "diagnose/fixes.h"

#include <ranges>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/yaml.h"

namespace hostwave {

std::string JoinLines(std::initializer_list<absl::string_view> lines) {
  std::vector<absl::string_view> non_empty(lines);
  std::erase(non_empty, "");
  return absl::StrJoin(non_empty, "\n");
}

std::string QuoteJson(absl::string_view text) {
  std::string json;
  AppendJsonString(text, json);
  return json;
}

std::string FormatKubectl(absl::string_view ns, std::vector<std::string> args) {
  if (!ns.empty()) args.insert(args.begin(), {"-n", std::string(ns)});
  return absl::StrCat("kubectl ", FormatCommandLine(args));
}

std::string FormatKubectlPatch(absl::string_view kind, absl::string_view ns,
                               absl::string_view name, absl::string_view patch,
                               absl::string_view type) {
  return FormatKubectl(
      ns, {"patch", absl::StrCat(absl::AsciiStrToLower(kind), "/", name),
           absl::StrCat("--type=", type), "-p", std::string(patch)});
}

std::string FormatGcloud(const Cluster* cluster,
                         std::vector<std::string> args) {
  const auto add_flag = [&args](absl::string_view flag,
                                absl::string_view value) {
    if (!value.empty()) args.push_back(absl::StrCat(flag, "=", value));
  };
  if (cluster != nullptr) {
    if (args.front() == "node-pools") add_flag("--cluster", cluster->name);
    add_flag("--location", cluster->location);
    add_flag("--project", cluster->project);
  }
  return absl::StrCat("gcloud container ", FormatCommandLine(args));
}

bool HasMutableTemplate(const Workload& workload) {
  return workload.owner.kind == "Deployment" ||
         workload.owner.kind == "StatefulSet";
}

std::string FormatPodSpecPatch(const Workload& workload,
                               const std::vector<std::string>& path,
                               std::string value) {
  if (!HasMutableTemplate(workload)) {
    return FormatAdvice("Put this in the pod spec of its manifest:\n  ",
                        absl::StrJoin(path, "."), ": ", value);
  }
  for (const std::string& key : std::views::reverse(path))
    value = absl::StrCat("{", QuoteJson(key), ":", value, "}");
  return FormatKubectlPatch(workload.owner.kind, workload.ns,
                            workload.owner.name,
                            R"({"spec":{"template":{"spec":)" + value + "}}}");
}

}  // namespace hostwave
