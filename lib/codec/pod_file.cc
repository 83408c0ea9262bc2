// Finds the pod in a manifest.

#include <algorithm>
#include <initializer_list>

#include "absl/strings/str_join.h"
#include "base/file.h"
#include "base/key_matching.h"
#include "base/status.h"
#include "base/text.h"
#include "base/yaml.h"
#include "codec/objects.h"
#include "hostwave/load.h"

namespace hostwave {
namespace {

constexpr size_t kMaxPodFileSize = size_t{64} << 20;

constexpr absl::string_view kPlacementKeys[] = {"nodeSelector", "affinity",
                                                "tolerations"};

// A misplaced key would silently drop a constraint. kubectl rejects it too.
void RejectPlacementKeys(const Json& object) {
  for (const absl::string_view key : kPlacementKeys) {
    object[key].SetError(
        "it belongs beside `containers`; check the indentation");
  }
}

// Kubernetes keeps adding pod spec keys, so only a likely typo is rejected. A
// key with a different first letter, such as podSelector, is not one.
void CheckKeySpelling(const Json& spec) {
  constexpr size_t kMaxEditDistance = 2;
  for (const Json& member : spec.GetMembers()) {
    const std::string normalized = NormalizeKey(member.key().substr(0, 100));
    for (const absl::string_view key : kPlacementKeys) {
      if (member.key() != key && normalized.starts_with(key[0]) &&
          ComputeEditDistance(normalized, NormalizeKey(key)) <=
              kMaxEditDistance) {
        member.SetError(absl::StrCat("it must be spelt ", key));
      }
    }
  }
}

void CheckAllowedKeys(const Json& object,
                      std::initializer_list<absl::string_view> keys) {
  for (const Json& member : object.GetMembers()) {
    if (std::ranges::contains(keys, member.key())) continue;
    member.SetError(
        absl::StrCat("unknown key; it may be ", absl::StrJoin(keys, ", ")));
  }
}

void CheckKeys(const Json& spec) {
  CheckKeySpelling(spec);
  spec["nodeAffinity"].SetError("it belongs under `affinity`");
  for (const Json& container : spec["containers"].GetItems())
    RejectPlacementKeys(container);
  CheckAllowedKeys(spec["affinity"],
                   {"nodeAffinity", "podAffinity", "podAntiAffinity"});
  const Json affinity = spec["affinity"]["nodeAffinity"];
  CheckAllowedKeys(
      affinity,
      {kRequiredAffinity, "preferredDuringSchedulingIgnoredDuringExecution"});
  CheckAllowedKeys(affinity[kRequiredAffinity], {"nodeSelectorTerms"});
  for (const Json& term :
       affinity[kRequiredAffinity]["nodeSelectorTerms"].GetItems()) {
    CheckAllowedKeys(term, {"matchExpressions", "matchFields"});
    for (const Json& list : term.GetMembers()) {
      for (const Json& requirement : list.GetItems())
        CheckAllowedKeys(requirement, {"key", "operator", "values"});
    }
  }
  for (const Json& toleration : spec["tolerations"].GetItems()) {
    CheckAllowedKeys(toleration, {"key", "operator", "value", "effect",
                                  "tolerationSeconds"});
  }
}

// Searches recursively for spec.containers, since each workload kind has its
// templates at a different path. An unnamed template takes the name in
// `parent_metadata`.
void FindPods(const Json& value, Json parent_metadata, PodReader& reader,
              std::vector<Pod>& pods) {
  if (value.is_array()) {
    for (const Json& item : value.GetItems())
      FindPods(item, parent_metadata, reader, pods);
  }
  if (!value.is_object()) return;
  if (value["kind"] && value["metadata"].is_object())
    parent_metadata = value["metadata"];
  const size_t initial_count = pods.size();
  if (value["spec"].is_object() && value["spec"]["containers"]) {
    CheckKeys(value["spec"]);
    Pod& pod = pods.emplace_back(reader.Read(value));
    if (pod.name.empty())
      pod.name = parent_metadata["name"]
                     .Or(parent_metadata["generateName"])
                     .GetString();
    pod.ns = ReadNamespace(parent_metadata);
  } else {
    for (const Json& member : value.GetMembers())
      FindPods(member, parent_metadata, reader, pods);
  }
  if (pods.size() > initial_count) RejectPlacementKeys(value);
}

// In a dump an invalid operator matches nothing; in a manifest it is a typo.
absl::Status CheckOperators(const Placement& placement) {
  for (const Toleration& toleration : placement.tolerations) {
    if (toleration.op == Toleration::Op::kInvalid) {
      return Invalid("the toleration of \"", toleration.key,
                     "\" needs the operator Equal, Exists, Gt or Lt");
    }
  }
  for (Placement::Term term :
       placement.affinity.value_or(std::vector<Placement::Term>())) {
    term.labels.append_range(term.fields);
    const auto invalid = std::ranges::find(
        term.labels, Requirement::Op::kInvalid, &Requirement::op);
    if (invalid != term.labels.end()) {
      return Invalid("the affinity for \"", invalid->key,
                     "\" needs In or NotIn with values, Exists or DoesNotExist "
                     "with none, or Gt or Lt with one");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> ConvertDocuments(
    absl::string_view text, JsonParser& parser) {
  auto documents = YamlDocumentsToJson(text);
  if (documents.ok()) return documents;
  // JSON may escape a character as a surrogate pair, which libyaml rejects.
  const absl::StatusOr<Json> json = parser.Parse(text);
  if (!json.ok()) return documents;
  auto unescaped = YamlDocumentsToJson(json->ToJson());
  return unescaped.ok() ? unescaped : documents;
}

absl::StatusOr<Pod> ParseSinglePod(absl::string_view text) {
  JsonParser parser;
  HOSTWAVE_ASSIGN_OR_RETURN(const std::vector<std::string> documents,
                            ConvertDocuments(text, parser));
  PodReader reader;
  std::vector<Pod> pods;
  for (const std::string& json : documents) {
    HOSTWAVE_ASSIGN_OR_RETURN(const Json document, parser.Parse(json));
    FindPods(document, {}, reader, pods);
    HOSTWAVE_RETURN_IF_ERROR(parser.TakeError(document));
  }
  if (pods.empty()) {
    return Invalid(
        "it holds no pod or pod template (nothing has spec.containers)");
  }
  const auto get_placement = [](const Pod& pod) {
    return pod.placement ? *pod.placement : Placement();
  };
  const Placement first = get_placement(pods[0]);
  if (std::ranges::count(pods, first, get_placement) != std::ssize(pods)) {
    return Invalid("it holds ", FormatCount(std::ssize(pods), "pod"),
                   " or templates with different placement constraints, where "
                   "one is expected");
  }
  HOSTWAVE_RETURN_IF_ERROR(AddContext(pods[0].name, CheckOperators(first)));
  return std::move(pods[0]);
}

}  // namespace

absl::StatusOr<Pod> ParsePod(absl::string_view text, absl::string_view source) {
  return AddContext(source, ParseSinglePod(text));
}

absl::StatusOr<Pod> LoadPod(const std::string& path) {
  HOSTWAVE_ASSIGN_OR_RETURN(const std::string text,
                            ReadFile(path, kMaxPodFileSize));
  return ParsePod(text, GetSourceName(path));
}

}  // namespace hostwave
