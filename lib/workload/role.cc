#include "workload/role.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "workload/frameworks.h"

namespace hostwave {
namespace {

using enum OwnerBehavior;

// Bounds the traversal of owner references, which can be cyclic in a dump.
constexpr int kMaxOwnerDepth = 6;

std::optional<absl::string_view> FindValue(const Pod& pod,
                                           absl::string_view key) {
  if (key.empty()) return std::nullopt;
  if (const auto value = pod.annotations.Find(key)) return value;
  return pod.labels.Find(key);
}

OwnerBehavior GetBehavior(const OwnerRef& owner) {
  return FindKnownOwner(owner).behavior;
}

bool IsService(const Pod& pod, const OwnerRef& workload) {
  const OwnerBehavior behavior = GetBehavior(workload);
  if (behavior == kUnknown)
    return !pod.controller.kind.empty() && !pod.runs_once;
  return behavior == kReplacesPods || behavior == kReplacesGroups;
}

// The values of the group's keys, joined by "/"; empty if the pod lacks one.
std::string FindGroupName(const Pod& pod, const KnownGroup& group) {
  std::string name;
  for (const absl::string_view key : group.keys) {
    if (key.empty()) break;
    const absl::string_view value = FindValue(pod, key).value_or("");
    if (value.empty()) return "";
    absl::StrAppend(&name, name.empty() ? "" : "/", value);
  }
  return name;
}

// Whether a service's scheduler group is one replica. For an unknown owner,
// true would disrupt all pods at once if it has one group, and false would
// disrupt a pod of every group at once if it has several.
bool IsReplicaGroup(const Pod& pod, const OwnerRef& workload,
                    absl::string_view group_name, PeerIndex& peers) {
  const OwnerBehavior behavior = GetBehavior(workload);
  if (behavior != kUnknown) return behavior == kReplacesGroups;
  return peers.AddAndCheckSeveral(
      absl::StrCat("groups ", workload.kind, " ", pod.ns, "/", workload.name),
      group_name);
}

// Returns false if the pod is in no known group.
bool AssignKnownGroup(const Fleet& fleet, const Pod& pod, PeerIndex& peers,
                      Role& role) {
  for (const KnownGroup& group : GetKnownGroups()) {
    const std::string name = FindGroupName(pod, group);
    if (name.empty()) continue;
    if (!group.owner_kind.empty() && role.workload.kind != group.owner_kind &&
        role.workload.kind != "TrainJob" &&
        role.workload.kind != "AppWrapper") {
      role.workload = FindTopOwner(
          fleet, pod,
          {std::string(group.owner_api_version), std::string(group.owner_kind),
           std::string(*FindValue(pod, group.keys[0]))});
    }
    if (!IsService(pod, role.workload)) {
      role.fragility = std::string(group.job_fragility);
    } else if (std::ranges::any_of(group.coupling_keys, [&](const auto& key) {
                 return FindValue(pod, key).has_value();
               })) {
      role.fragility = std::string(group.coupling_fragility);
    } else if (group.is_scheduler_group &&
               !IsReplicaGroup(pod, role.workload, name, peers)) {
      role.gang_reason = "its pod group is for quota or scheduling only";
      return true;
    }
    role.gang = absl::StrCat(group.display_name, " ", name);
    role.gang_reason = "its labels put it in a gang";
    if (!absl::SimpleAtoi(FindValue(pod, group.size_key).value_or(""),
                          &role.gang_size)) {
      role.gang_size = 0;
    }
    return true;
  }
  return false;
}

// Returns false unless the pod is part of a predictor with head and workers.
bool AssignPredictorGang(const Pod& pod, PeerIndex& peers, Role& role) {
  const auto [service, part] = FindPredictorPart(pod);
  if (service.empty() ||
      !peers.AddAndCheckSeveral(
          absl::StrCat("predictor ", pod.ns, "/", service), part)) {
    return false;
  }
  role.workload = {"serving.kserve.io/v1beta1", "InferenceService",
                   std::string(service)};
  role.gang = absl::StrCat("KServe predictor ", service);
  role.gang_reason = "the predictor's head and workers are one replica";
  return true;
}

// Returns false if no rule of the policy applies.
bool AssignPolicyGang(const Rules& rules, const Pod& pod, Role& role) {
  for (int index = 0; index < rules.policy().gangs_size(); ++index) {
    const std::optional<std::string> name = rules.FindGangName(index, pod);
    if (!name) continue;
    role.gang = absl::StrCat("gang ", *name);
    role.gang_size = 0;
    role.gang_reason = "the policy's `gangs` put it in a gang";
    role.replica = rules.policy().gangs(index).serving();
    return true;
  }
  return false;
}

void AssignGang(const Fleet& fleet, const Rules& rules, const Pod& pod,
                PeerIndex& peers, Role& role) {
  const bool is_in_group = AssignPredictorGang(pod, peers, role) ||
                           AssignKnownGroup(fleet, pod, peers, role);
  role.replica = IsService(pod, role.workload);
  if (rules.IsIndependent(pod)) {
    if (role.replica) role.fragility.clear();
    role.gang.clear();
    role.gang_reason = "the policy's `independent_pods` select it";
    return;
  }
  if (AssignPolicyGang(rules, pod, role) || is_in_group) return;
  if (!pod.gang.empty()) {
    role.gang = absl::StrCat("gang ", pod.gang);
    role.gang_reason = "it names its gang";
    role.replica &= GetBehavior(role.workload) != kUnknown;
  } else if (pod.controller.kind == "Job" &&
             FindValue(pod, "batch.kubernetes.io/job-completion-index")) {
    role.gang = absl::StrCat("Job ", pod.controller.name);
    role.gang_reason = "the pods of an indexed Job are a gang";
  }
}

std::string FindFragility(const Fleet& fleet, const Pod& pod,
                          const Role& role) {
  if (pod.controller.kind.empty()) {
    return "has no controller, so it would not be re-created";
  }
  const KnownOwner owner = FindKnownOwner(role.workload);
  if (!owner.fragility.empty()) return std::string(owner.fragility);
  if (const auto reason = FindFrameworkFragility(pod); !reason.empty())
    return std::string(reason);
  if (!role.replica && (owner.behavior == kRunsOnce ||
                        (owner.behavior == kUnknown && pod.runs_once))) {
    return absl::StrCat(
        "runs once under ", role.workload.kind, " ", role.workload.name,
        ", which cannot be suspended, so its progress would be lost");
  }
  for (const std::string& claim : pod.volume_claims) {
    const Volume* volume = fleet.FindVolume(pod.ns, claim);
    if (volume != nullptr && volume->local) {
      return absl::StrCat("uses the local volume ", volume->name);
    }
  }
  return "";
}

// The last of the controlling owners that the fleet contains.
const OwnerRef& FindRootOwner(const Fleet& fleet, const std::string& ns,
                              const OwnerRef& start) {
  const OwnerRef* owner = &start;
  for (int depth = 0; depth < kMaxOwnerDepth; ++depth) {
    const Controller* found =
        fleet.FindController(owner->kind, ns, owner->name);
    if (found == nullptr || found->controller.kind.empty()) break;
    owner = &found->controller;
  }
  return *owner;
}

// An operator may create one owner for each replica. Without a shared budget,
// each replica would have its own default budget.
void AssignApplications(const Fleet& fleet, const Pod& pod, PeerIndex& peers,
                        Role& role) {
  const auto is_shared = [&](const std::string& name) {
    return peers.AddAndCheckSeveral(
        name, absl::StrCat(role.workload.kind, " ", role.workload.name));
  };
  const auto add_if_shared = [&](const std::string& name) {
    if (is_shared(name)) role.applications.push_back(name);
    // Pods of other parts, such as frontends, must not raise a part's limit.
    const absl::string_view hardware =
        pod.wants_accelerator() ? "accelerator pods" : "CPU pods";
    for (const auto& [dimension, part] :
         {std::pair("hardware", hardware),
          std::pair("component", FindComponent(pod))}) {
      const bool has_parts =
          peers.AddAndCheckSeveral(absl::StrCat(dimension, " ", name), part);
      const std::string part_name = absl::StrCat(name, " (", part, ")");
      if (!part.empty() && is_shared(part_name) && has_parts)
        role.applications.push_back(part_name);
    }
  };
  if (const auto key = FindApplicationLabel(pod); !key.empty())
    add_if_shared(
        absl::StrCat("application ", pod.ns, "/", pod.labels.Get(key)));
  const OwnerRef& root = FindRootOwner(fleet, pod.ns, role.workload);
  if (&root != &role.workload) {
    add_if_shared(absl::StrCat("the workloads of ", root.kind, " ", pod.ns, "/",
                               root.name));
  }
}

absl::string_view FindIgnoreReason(const Pod& pod) {
  if (pod.finished()) return "has finished";
  if (pod.mirror) return "is a mirror pod";
  if (pod.controller.kind == "DaemonSet") return "belongs to a DaemonSet";
  return IsGpuReservation(pod) ? "reserves a GPU for the pods that share it"
                               : "";
}

}  // namespace

OwnerRef FindTopOwner(const Fleet& fleet, const Pod& pod, OwnerRef owner) {
  for (int depth = 0; depth < kMaxOwnerDepth; ++depth) {
    const Controller* found =
        fleet.FindController(owner.kind, pod.ns, owner.name);
    if (found == nullptr) break;
    const OwnerRef& parent = found->controller;
    const bool is_part_of_job =
        parent.kind == "RayJob" ||
        (GetBehavior(parent) == kSuspendableJob && !IsService(pod, owner));
    if (parent.kind.empty() || !(owner.kind == "ReplicaSet" || is_part_of_job))
      return owner;
    owner = parent;
  }
  if (OwnerRef wrapper = FindAppWrapper(pod); !wrapper.kind.empty() &&
                                              wrapper.kind != owner.kind &&
                                              !IsService(pod, owner)) {
    return wrapper;
  }
  // A Deployment names each ReplicaSet after itself and the template's hash.
  const absl::string_view hash = pod.labels.Get("pod-template-hash");
  absl::string_view name = owner.name;
  if (owner.kind == "ReplicaSet" && !hash.empty() &&
      absl::ConsumeSuffix(&name, hash) && absl::ConsumeSuffix(&name, "-")) {
    return {"apps/v1", "Deployment", std::string(name)};
  }
  return owner;
}

Role DeriveRole(const Fleet& fleet, const Rules& rules, const Pod& pod,
                PeerIndex& peers) {
  Role role;
  if (!FindIgnoreReason(pod).empty()) return role;
  role.workload = pod.controller.kind.empty()
                      ? OwnerRef{"v1", "Pod", pod.name, pod.uid}
                      : FindTopOwner(fleet, pod, pod.controller);
  AssignGang(fleet, rules, pod, peers, role);
  const OwnerBehavior behavior = GetBehavior(role.workload);
  role.has_unknown_owner = behavior == kUnknown;
  role.suspend = !role.replica && behavior == kSuspendableJob;
  if (role.replica) AssignApplications(fleet, pod, peers, role);
  if (role.fragility.empty()) role.fragility = FindFragility(fleet, pod, role);
  role.kind = role.replica ? PodKind::kServing : PodKind::kBatch;
  if (!role.fragility.empty()) role.kind = PodKind::kFragile;
  return role;
}

Role DeriveRole(const Fleet& fleet, const Rules& rules, const Pod& pod) {
  PeerIndex peers;
  return DeriveRole(fleet, rules, pod, peers);
}

std::string ExplainRole(const Pod& pod, const Role& role) {
  if (role.kind == PodKind::kIgnored) return std::string(FindIgnoreReason(pod));
  const std::string owner =
      absl::StrCat(role.workload.kind, " ", role.workload.name);
  std::string reason = role.fragility;
  if (role.kind == PodKind::kBatch) {
    reason = absl::StrCat("is part of the job ", owner, ", which ",
                          role.suspend ? "can" : "cannot", " be suspended");
  } else if (role.kind == PodKind::kServing) {
    reason = role.has_unknown_owner && !pod.runs_once
                 ? absl::StrCat("has restartPolicy Always under ", owner,
                                ", a kind that hostwave does not know")
                 : absl::StrCat("is replaced by ", owner);
  }
  if (!role.gang_reason.empty())
    absl::StrAppend(&reason, "; ", role.gang_reason);
  return reason;
}

}  // namespace hostwave
