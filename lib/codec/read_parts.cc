#include <algorithm>

#include "absl/strings/match.h"
#include "codec/fields.h"
#include "codec/objects.h"
#include "codec/quantity.h"
#include "model/gke_labels.h"

namespace hostwave {
namespace {

// Other annotations can be large, and can hold a copy of a pod's secrets.
bool IsAllowedAnnotation(absl::string_view annotation) {
  static const absl::string_view kAllowlist[] = {
      gke_labels::kUpcomingMaintenance,
      gke_labels::kMaintenanceState,
      gke_labels::kOpportunisticConfig,
      gke_labels::kEndOfLife,
      gke_labels::kFaultDescription,
      gke_labels::kInstanceId,
      gke_labels::kScaleDownDisabled,
      gke_labels::kSafeToEvict,
      "batch.kubernetes.io/job-completion-index",
      "gpu-fraction",
      "gpu-memory",
      "jobset.sigs.k8s.io/jobset-name",
      "jobset.sigs.k8s.io/replicatedjob-replicas",
      "karpenter.sh/do-not-disrupt",
      "kueue.x-k8s.io/pod-group-name",
      "kueue.x-k8s.io/pod-group-serving",
      "kueue.x-k8s.io/pod-group-total-count",
      "kueue.x-k8s.io/podset-preferred-topology",
      "kueue.x-k8s.io/podset-required-topology",
      "kueue.x-k8s.io/podset-unconstrained-topology",
      "kueue.x-k8s.io/queue-name",
      "kueue.x-k8s.io/workload",
      "leaderworkerset.sigs.k8s.io/replicas",
      "leaderworkerset.sigs.k8s.io/size",
      "pod-group-name",
      "ray.io/ft-enabled",
      "scheduling.k8s.io/group-name",
      "scheduling.volcano.sh/group-name",
  };
  return absl::StartsWith(annotation, gke_labels::kHostwavePrefix) ||
         std::ranges::contains(kAllowlist, annotation);
}

bool HasValidValueCount(const Requirement& requirement) {
  using Op = Requirement::Op;
  const size_t count = requirement.values.size();
  if (requirement.op == Op::kIn || requirement.op == Op::kNotIn)
    return count > 0;
  return count ==
         (requirement.op == Op::kGt || requirement.op == Op::kLt ? 1 : 0);
}

int64_t ReadQuantity(const Json& json, int scale = 0) {
  if (!json) return 0;
  const std::optional<int64_t> quantity =
      json.is_text() ? ParseQuantity(json.GetText(), scale)
                     : ParseQuantity(json.ToJson(), scale);
  if (!quantity) json.SetTypeError("a quantity such as 8, 500m or 16Gi");
  return quantity.value_or(0);
}

int32_t ReadCount(const Json& json) {
  return static_cast<int32_t>(std::min<int64_t>(ReadQuantity(json), kMaxCount));
}

}  // namespace

Labels ReadLabels(const Json& map) {
  const Json::List members = map.GetMembers();
  std::vector<Labels::Entry> entries;
  entries.reserve(members.size());
  for (const Json& value : members)
    entries.emplace_back(value.key(), value.GetText());
  return Labels(std::move(entries));
}

Labels ReadAnnotations(const Json& object) {
  const Json annotations = object["metadata"]["annotations"];
  if (object[kExtensionKey]) return ReadLabels(annotations);
  std::vector<Labels::Entry> entries;
  for (const Json& value : annotations.GetMembers()) {
    if (IsAllowedAnnotation(value.key()))
      entries.emplace_back(value.key(), value.GetText());
  }
  return Labels(std::move(entries));
}

OwnerRef ReadOwner(const Json& metadata) {
  for (const Json& owner : metadata["ownerReferences"].GetItems()) {
    if (owner["controller"].GetBool()) return Read<OwnerRef>(owner);
  }
  return {};
}

std::string ReadNamespace(const Json& metadata) {
  return std::string(metadata["namespace"].GetText("default"));
}

Json FindCondition(const Json& status, absl::string_view type) {
  const Json::List conditions = status["conditions"].GetItems();
  // Searches backwards: Ready is the last of a node's 20 or so conditions.
  const auto found = std::find_if(conditions.rbegin(), conditions.rend(),
                                  [&](const Json& condition) {
                                    return condition["type"].GetText() == type;
                                  });
  return found == conditions.rend() ? Json() : *found;
}

std::vector<Requirement> ReadRequirements(const Json& expressions) {
  std::vector<Requirement> requirements;
  for (const Json& expression : expressions.GetItems()) {
    Requirement& requirement = requirements.emplace_back();
    requirement.key = expression["key"].GetString();
    requirement.op =
        ParseEnumName<Requirement::Op>(expression["operator"].GetText())
            .value_or(Requirement::Op::kInvalid);
    Read(expression["values"], requirement.values);
    if (!HasValidValueCount(requirement))
      requirement.op = Requirement::Op::kInvalid;
  }
  return requirements;
}

bool ReadResource(const Json& quantity, Resources& resources) {
  const absl::string_view name = quantity.key();
  if (name == "cpu") {
    resources.cpu_millis = ReadQuantity(quantity, 3);
  } else if (name == "memory") {
    resources.memory_bytes = ReadQuantity(quantity);
  } else if (name == gke_labels::kGpuResource) {
    resources.gpus = ReadCount(quantity);
  } else if (name == gke_labels::kTpuResource) {
    resources.tpus = ReadCount(quantity);
  } else if (name == "pods") {
    resources.pods = ReadCount(quantity);
  } else {
    return false;
  }
  return true;
}

Resources ReadResources(const Json& map) {
  Resources resources;
  for (const Json& quantity : map.GetMembers())
    ReadResource(quantity, resources);
  return resources;
}

std::vector<DeviceCount> ReadExtendedResources(const Json& map) {
  std::vector<DeviceCount> devices;
  for (const Json& quantity : map.GetMembers()) {
    const absl::string_view name = quantity.key();
    if (!absl::StrContains(name, '/') ||
        absl::StrContains(name, "kubernetes.io/") ||
        name == gke_labels::kGpuResource || name == gke_labels::kTpuResource) {
      continue;
    }
    if (const int32_t count = ReadCount(quantity); count > 0)
      devices.push_back({std::string(name), count});
  }
  return devices;
}

}  // namespace hostwave
