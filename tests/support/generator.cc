#include "support/generator.h"

#include <algorithm>
#include <random>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "base/yaml.h"
#include "codec/json.h"
#include "hostwave/load.h"
#include "model/gke_labels.h"
#include "support/builders.h"

namespace hostwave::test {
namespace {

using Style = DumpShape::Style;
using absl::StrAppend;
using absl::StrCat;
using absl::Substitute;

constexpr int kPoolSize = 16;
constexpr char kTime[] = "2027-01-11T04:06:56Z";

struct PoolType {
  const char* name;
  const char* machine;
  const char* resource;  // Empty for no accelerator.
  int accelerators;
  bool batch;
};
constexpr PoolType kPoolTypes[] = {
    {"serve", "a3-highgpu-8g", gke_labels::kGpuResource, 8, false},
    {"train", "a3-highgpu-8g", gke_labels::kGpuResource, 8, true},
    {"tpu", "ct5p-hightpu-4t", gke_labels::kTpuResource, 4, true},
    {"cpu", "n2-standard-32", "", 0, false}};

// A node's position in the fleet.
struct NodePosition {
  explicit NodePosition(int node)
      : type(kPoolTypes[node / kPoolSize % 4]),
        pool(StrCat(type.name, "-", node / kPoolSize / 4)),
        zone(StrCat("us-central1-",
                    std::string(1, "abc"[node / kPoolSize % 3]))),
        name(StrCat("gke-bench-", pool, "-a6902ce5-",
                    absl::Hex(node, absl::kZeroPad4))),
        index(node % kPoolSize) {}

  const PoolType& type;
  std::string pool;
  std::string zone;
  std::string name;
  int index;
};

// Writes `value` as kubectl's YAML or JSON, indented by `indent`.
void Print(const Json& value, Style style, size_t indent, bool in_list,
           std::string& out) {
  const bool yaml = style == Style::kYaml;
  const bool object = value.is_object();
  const Json::List parts = object             ? value.GetMembers()
                           : value.is_array() ? value.GetItems()
                                              : Json::List();
  if (parts.empty()) {
    const absl::string_view text = value.is_text() ? value.GetText() : "";
    if (yaml) out += ' ';
    if (yaml && text.size() > 5 && absl::ascii_isalpha(text[0]) &&
        !absl::StrContains(text, ": ")) {
      StrAppend(&out, text);
    } else if (value.is_text()) {
      AppendJsonString(text, out);
    } else {
      out += value.ToJson();
    }
    return;
  }
  if (!yaml) out += object ? '{' : '[';
  for (const Json& part : parts) {
    const bool first = &part == parts.data();
    if (!yaml) {
      out.append(first ? "\n" : ",\n").append(indent + 4, ' ');
      if (object) StrAppend(&out, "\"", part.key(), "\": ");
      Print(part, style, indent + 4, !object, out);
    } else if (object) {
      first&& in_list ? out.append(" ") : out.append("\n").append(indent, ' ');
      StrAppend(&out, part.key(), ":");
      Print(part, style, indent + 2, false, out);
    } else {
      out.append("\n").append(indent - 2, ' ').append("-");
      Print(part, style, indent, true, out);
    }
  }
  if (!yaml) out.append("\n").append(indent, ' ').append(object ? "}" : "]");
}

// Makes objects as compact JSON. The formatter would break up the templates.
// clang-format off
class ObjectWriter {
 public:
  explicit ObjectWriter(const DumpShape& shape) : shape_(shape), random_(shape.seed) {}

  std::string Node(const NodePosition& position) {
    const PoolType& type = position.type;
    std::string resources = R"("cpu":"31850m","ephemeral-storage":"47060071478","hugepages-2Mi":"0","memory":"126519040Ki",)";
    std::string taints;
    if (type.accelerators > 0) {
      absl::SubstituteAndAppend(&resources, R"("$0":"$1",)", type.resource, type.accelerators);
      taints = Substitute(R"(,"taints":[{"effect":"NoSchedule","key":"$0","value":"present"}])", type.resource);
    }
    const std::string labels = FormatNodeLabels(position);
    std::string applied;
    AppendJsonString(UnlessMinimal(labels.substr(0, 700)), applied);
    std::string json = Substitute(
        R"({"apiVersion":"v1","kind":"Node","metadata":{"annotations":{"node.gke.io/last-applied-node-labels":$0},)"
        R"("creationTimestamp":"$1","labels":{$2},"name":"$3","resourceVersion":"2628","uid":"$4"},)"
        R"("spec":{"podCIDR":"10.92.2.0/24","providerID":"gce://example/$5/$3"$6},)",
        applied, kTime, labels, position.name, MakeUid(), position.zone, taints);
    absl::SubstituteAndAppend(&json,
        R"("status":{"allocatable":{$0"pods":"110"},"capacity":{$0"pods":"110"},"conditions":[$1$2],"images":[$3],)"
        R"("nodeInfo":{"architecture":"amd64","bootID":"$4","kubeletVersion":"v$5","osImage":"Container-Optimized OS"}}})",
        resources, FormatConditions(15), FormatCondition("Ready", "True"), FormatImages(), MakeUid(), kVersion);
    return json;
  }

  // Pod 0 of a node is its pool's workload.
  std::string Pod(const NodePosition& position, int number) {
    const PoolType& type = position.type;
    const bool daemon = number > 0;
    const std::string app = daemon ? StrCat("agent-", number) : position.pool;
    const char* kind = daemon ? "DaemonSet" : type.batch ? "Job" : "ReplicaSet";
    const bool job = !daemon && type.batch;
    std::string json = Substitute(
        R"({"apiVersion":"v1","kind":"Pod","metadata":{"annotations":{$0},"creationTimestamp":"$1",)"
        R"("labels":{"app":"$2"$3},"name":"$2-$4","namespace":"$5","ownerReferences":[{"apiVersion":"$6",)"
        R"("controller":true,"kind":"$7","name":"$2$8","uid":"uid-$2"}],"uid":"$9"},)",
        job ? Substitute(R"("batch.kubernetes.io/job-completion-index":"$0")", position.index) : "",
        kTime, app,
        job ? Substitute(R"(,"batch.kubernetes.io/job-name":"$0")", app) : daemon ? "" : R"(,"pod-template-hash":"5d9c7b8f6")",
        position.name.substr(position.name.rfind('-') + 1), daemon ? "kube-system" : "default",
        job ? "batch/v1" : "apps/v1", kind, job || daemon ? "" : "-5d9c7b8f6", MakeUid());
    absl::SubstituteAndAppend(&json,
        R"("spec":{"affinity":{$0},"containers":[{$1"name":"main","resources":{"requests":{"cpu":"100m","memory":"256Mi"$2}}}],)"
        R"("nodeName":"$3","terminationGracePeriodSeconds":30,"tolerations":[)"
        R"({"effect":"NoExecute","key":"node.kubernetes.io/not-ready","operator":"Exists","tolerationSeconds":300},)"
        R"({"effect":"NoSchedule","key":"$4","operator":"Exists"}]},)"
        R"("status":{"conditions":[$5$6],"containerStatuses":[{"lastState":{},"name":"main","restartCount":0,)"
        R"("state":{"running":{"startedAt":"$7"}}}],"phase":"Running"}})",
        daemon ? UnlessMinimal(Substitute(
            R"("nodeAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":{"nodeSelectorTerms":[)"
            R"({"matchFields":[{"key":"metadata.name","operator":"In","values":["$0"]}]}]}})", position.name)) : "",
        FormatEnvironment(),
        daemon || type.accelerators == 0 ? "" : Substitute(R"(,"$0":"$1")", type.resource, type.accelerators),
        position.name, type.accelerators > 0 ? type.resource : "dedicated", FormatConditions(4),
        FormatCondition("Ready", "True"), kTime);
    return json;
  }

  // The owners of a pool's pods, and their PDB.
  static std::vector<std::string> FormatOwners(const NodePosition& position, int replicas) {
    const auto object = [&](const char* api, const char* kind, const char* suffix, const std::string& rest) {
      return Substitute(R"({"apiVersion":"$0","kind":"$1","metadata":{"name":"$2$3","namespace":"default",$4})",
                        api, kind, position.pool, suffix, rest);
    };
    if (position.type.batch) {
      return {object("batch/v1", "Job", "", Substitute(R"("uid":"uid-$0"},"spec":{"completionMode":"Indexed"})", position.pool))};
    }
    return {
        object("apps/v1", "Deployment", "", Substitute(R"("uid":"top-$0"},"spec":{"replicas":$1})", position.pool, replicas)),
        object("apps/v1", "ReplicaSet", "-5d9c7b8f6", Substitute(
            R"("ownerReferences":[{"apiVersion":"apps/v1","controller":true,"kind":"Deployment","name":"$0","uid":"top-$0"}],)"
            R"("uid":"uid-$0"},"spec":{"replicas":$1})", position.pool, replicas)),
        object("policy/v1", "PodDisruptionBudget", "", Substitute(
            R"("generation":1},"spec":{"maxUnavailable":"25%","selector":{"matchLabels":{"app":"$0"}}})", position.pool))};
  }

 private:
  std::string UnlessMinimal(std::string text) const { return shape_.minimal ? "" : std::move(text); }
  std::string Hex() { return StrCat(absl::Hex(random_(), absl::kZeroPad16)); }
  std::string MakeUid() { return Hex().insert(8, "-7993-4873-b01e-2275"); }

  std::string FormatNodeLabels(const NodePosition& position) {
    std::vector<std::pair<std::string, std::string>> labels = {
        {gke_labels::kPool, position.pool}, {gke_labels::kZone, position.zone},
        {gke_labels::kMachineType, position.type.machine}, {gke_labels::kHostname, position.name}};
    if (position.type.accelerators == 4) {
      labels.emplace_back(gke_labels::kTpu, "tpu-v5p-slice");
      labels.emplace_back(gke_labels::kTpuTopology, "4x4x4");
    } else if (position.type.accelerators == 8) {
      labels.emplace_back(gke_labels::kGpu, "nvidia-h100-80gb");
    }
    if (position.index == 0) due_ = kNow + absl::Hours(24 * (20 + random_() % 41));
    if (position.type.accelerators > 0) {
      labels.emplace_back(gke_labels::kScheduledMaintenance, StrCat(absl::ToUnixSeconds(due_)));
    }
    for (int i = 0; i < (shape_.minimal ? 0 : 20); ++i) {
      labels.emplace_back(StrCat("cloud.google.com/gke-", std::string(4 + i, 'a' + i)), "standard");
    }
    for (int i = 0; i < shape_.unique_labels; ++i) labels.emplace_back(StrCat("example.com/unique-", i), "u" + Hex());
    std::ranges::sort(labels);
    return absl::StrJoin(labels, ",", [](std::string* out, const auto& label) {
      StrAppend(out, "\"", label.first, "\":\"", label.second, "\"");
    });
  }

  std::string FormatCondition(const std::string& type, const char* status) const {
    return Substitute(R"({$0"lastTransitionTime":"$1","status":"$2","type":"$3"})",
        UnlessMinimal(Substitute(R"("lastHeartbeatTime":"$0","message":"the kubelet is functioning properly","reason":"No$1",)", kTime, type)),
        kTime, status, type);
  }

  std::string FormatConditions(int count) const {
    std::string json;
    for (int i = 0; i < count && !shape_.minimal; ++i) StrAppend(&json, FormatCondition(StrCat("FrequentProblem", i), "False"), ",");
    return json;
  }

  std::string FormatImages() {
    std::string json;
    for (int i = 0; i < 13 && !shape_.minimal; ++i) {
      const std::string hex = Hex();
      absl::SubstituteAndAppend(&json,
          R"($0{"names":["registry.example/release/component-$1@sha256:$2$2$2$2","registry.example/release/component-$1:v1.2.3"],)"
          R"("sizeBytes":$3})", i == 0 ? "" : ",", i, hex, random_() % 900000000);
    }
    return json;
  }

  std::string FormatEnvironment() const {
    if (shape_.minimal) return "";
    std::string json = R"("command":["/bin/sh","-c","exec \"$0\" --flags=[a,b] {c}"],"env":[)";
    for (int i = 0; i < 20; ++i) {
      absl::SubstituteAndAppend(&json, R"($0{"name":"SETTING_NUMBER_$1","value":"a private value of some length"})", i == 0 ? "" : ",", i);
    }
    return json + R"(],"image":"registry.example/app:v1",)";
  }

  const DumpShape shape_;
  std::mt19937_64 random_;
  absl::Time due_;
};
// clang-format on

}  // namespace

void GenerateDump(const DumpShape& shape,
                  absl::FunctionRef<void(absl::string_view)> write) {
  const bool yaml = shape.style == Style::kYaml;
  JsonParser parser;
  std::string text;
  bool first = true;
  const auto add = [&](const std::string& object) {
    text = std::exchange(first, false) || yaml ? "" : ",";
    if (shape.style == Style::kCompactJson) {
      text += object;
    } else {
      text += yaml ? "\n-" : "\n        ";
      Print(parser.Parse(object).value(), shape.style, yaml ? 2 : 8, true,
            text);
    }
    write(text);
  };

  ObjectWriter objects(shape);
  write(yaml ? "apiVersion: v1\nitems:"
             : "{\n    \"apiVersion\": \"v1\",\n    \"items\": [");
  for (int node = 0; node < shape.nodes; ++node)
    add(objects.Node(NodePosition(node)));
  for (int pod = 0; pod < shape.pods_per_node; ++pod) {
    for (int node = 0; node < shape.nodes; ++node)
      add(objects.Pod(NodePosition(node), pod));
  }
  for (int node = 0; node < shape.nodes && shape.pods_per_node > 0;
       node += kPoolSize) {
    const int replicas = std::min(kPoolSize, shape.nodes - node);
    for (const std::string& owner :
         ObjectWriter::FormatOwners(NodePosition(node), replicas))
      add(owner);
  }
  write(yaml ? "\nkind: List\n" : "\n    ],\n    \"kind\": \"List\"\n}\n");
}

std::string GenerateDump(const DumpShape& shape) {
  std::string dump;
  GenerateDump(shape,
               [&dump](absl::string_view text) { StrAppend(&dump, text); });
  return dump;
}

Fleet GenerateFleet(DumpShape shape) {
  shape.style = Style::kCompactJson;
  return ParseFleet(GenerateDump(shape), "generated").value();
}

}  // namespace hostwave::test
