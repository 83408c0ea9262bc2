#include "workload/workloads.h"

#include <algorithm>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "hostwave/select.h"
#include "selector/match.h"
#include "workload/frameworks.h"

namespace hostwave {
namespace {

// Returns the dense id of `key`, and whether it was added.
std::pair<int, bool> InternKey(absl::flat_hash_map<std::string, int>& ids,
                               const std::string& key) {
  const auto [entry, added] = ids.try_emplace(key, ids.size());
  return {entry->second, added};
}

// Whether two pods of one controller are equal in every field that DeriveRole,
// a selector or CreateClass reads.
bool AreEquivalent(const Pod& a, const Pod& b) {
  const auto tie_fields = [](const Pod& pod) {
    return std::tie(pod.ns, pod.labels, pod.annotations, pod.controller,
                    pod.gang, pod.requests, pod.constrained, pod.repels,
                    pod.claims_devices, pod.volume_claims, pod.disk_empty_dir,
                    pod.mirror, pod.grace_period, pod.phase, pod.ready,
                    pod.terminating, pod.runs_once, pod.writes_host_path);
  };
  return !a.controller.kind.empty() && tie_fields(a) == tie_fields(b) &&
         (a.placement == b.placement ||
          ToleratesCordon(a) == ToleratesCordon(b));
}

const Controller* FindOwner(const Fleet& fleet, const Workload& workload) {
  return fleet.FindController(workload.owner.kind, workload.ns,
                              workload.owner.name);
}

}  // namespace

void SortPods(const Fleet& fleet, std::vector<PodId>& pods) {
  std::ranges::sort(pods, {}, [&](PodId id) {
    return std::tie(fleet.pod(id).ns, fleet.pod(id).name);
  });
}

int ParseOrdinal(const Pod& pod) {
  int ordinal = 0;
  return absl::SimpleAtoi(pod.name.substr(pod.name.rfind('-') + 1), &ordinal)
             ? ordinal
             : 0;
}

Workloads::Workloads(const Fleet& fleet, const Rules& rules, PeerIndex peers)
    : fleet_(fleet), rules_(rules), peers_(std::move(peers)), pdbs_(fleet) {
  do {
    peers_.ClearStale();
    ClassifyPods();
  } while (peers_.is_stale());
  for (const PodClass& pod_class : classes_)
    UpdatePdbCounters(pod_class, pod_class.size);
  pdbs_.InitUnobservedCounts();
}

void Workloads::ClassifyPods() {
  class_by_pod_.assign(fleet_.pod_id_limit(), kEmptyClass);
  classes_.assign(1, {});
  workloads_.clear();
  workload_ids_.clear();
  gangs_.clear();
  gang_ids_.clear();
  pinned_by_node_.clear();
  // By controller name: the last pod that was classified, and its class.
  using Sample = std::pair<const Pod*, PodClassId>;
  absl::flat_hash_map<absl::string_view, Sample> samples;
  Sample* sample = nullptr;
  for (const PodId id : fleet_.pods()) {
    const Pod& pod = fleet_.pod(id);
    // The API server lists pods by name, so siblings are usually adjacent.
    if (sample == nullptr || !AreEquivalent(*sample->first, pod)) {
      sample = &samples[pod.controller.name];
      if (sample->first == nullptr || !AreEquivalent(*sample->first, pod))
        *sample = {&pod, CreateClass(pod)};
    }
    AddToClass(id, sample->second);
  }
}

std::optional<WorkloadId> Workloads::FindWorkload(
    absl::string_view name) const {
  const auto found = workload_ids_.find(name);
  if (found == workload_ids_.end()) return std::nullopt;
  return WorkloadId(found->second);
}

WorkloadId Workloads::InternWorkload(const Pod& pod, const Role& role) {
  std::string name =
      absl::StrCat(role.workload.kind, " ", pod.ns, "/", role.workload.name);
  const auto [id, added] = InternKey(workload_ids_, name);
  if (added) workloads_.push_back({.name = std::move(name), .ns = pod.ns});
  Workload& workload = workloads_[id];
  // A job that is created again under its old name has a new uid.
  if (added ||
      (!role.workload.uid.empty() && workload.owner.uid != role.workload.uid)) {
    workload.owner = role.workload;
  }
  workload.suspend |= role.suspend;
  workload.has_unknown_owner = role.has_unknown_owner;
  workload.has_gangs |= !role.gang.empty();
  return WorkloadId(id);
}

GangId Workloads::InternGang(const Pod& pod, const Role& role,
                             WorkloadId workload) {
  std::string name = role.gang;
  name.insert(name.rfind(' ') + 1, absl::StrCat(pod.ns, "/"));
  const auto [gang_id, added] = InternKey(gang_ids_, name);
  if (added) gangs_.push_back({.name = std::move(name)});
  Gang& gang = gangs_[gang_id];
  if (gang.pods.empty()) {
    gang = {.name = std::move(gang.name), .workload = workload};
  } else if (workloads_[workload].name < workloads_[gang.workload].name) {
    gang.workload = workload;
  }
  gang.serving |= role.replica;
  gang.size = std::max(gang.size, role.gang_size);
  return GangId(gang_id);
}

// Some working pods are never Ready, such as Ray workers with no Serve proxy.
// Counted as down, they would have no demand and could all be evicted at once.
bool Workloads::IsRunningWithoutReadyPeer(
    const Pod& pod, const PodClassification& classification) {
  if (!classification.replica || pod.phase != PodPhase::kRunning ||
      pod.terminating)
    return false;
  const std::string& name = workloads_[classification.workload].name;
  if (rules_.RequiresReadiness(name)) return false;
  const std::string key =
      absl::StrCat("readiness ", name, " ", GetReadinessClass(pod));
  if (pod.ready) peers_.Add(key, "Ready");
  return !pod.ready && classification.pdbs.empty() &&
         !peers_.AddAndCheckSeveral(key, "Running");
}

PodClassId Workloads::CreateClass(const Pod& pod) {
  if (free_class_ids_.empty()) {
    free_class_ids_.push_back(static_cast<PodClassId>(classes_.size()));
    classes_.emplace_back();
  }
  const PodClassId id = free_class_ids_.back();
  free_class_ids_.pop_back();
  const Role role = DeriveRole(fleet_, rules_, pod, peers_);
  PodClassification& result = classes_[id].classification;
  result.kind = role.kind;
  result.replica = role.replica;
  result.terminating = pod.terminating;
  result.finished = pod.finished();
  result.requests_accelerator = pod.wants_accelerator();
  result.has_volumes =
      pod.disk_empty_dir || pod.writes_host_path || !pod.volume_claims.empty();
  result.has_unmodeled_effects = pod.repels || pod.claims_devices;
  result.portable = !pod.constrained && !result.has_unmodeled_effects;
  result.requests = pod.requests;
  result.grace_period = pod.grace_period;
  result.healthy = pod.ready && !pod.terminating && !pod.finished();
  if (role.kind != PodKind::kIgnored)
    result.workload = InternWorkload(pod, role);
  if (!role.gang.empty()) result.gang = InternGang(pod, role, result.workload);
  result.pdbs = pdbs_.FindMatches(pod);
  result.healthy |= IsRunningWithoutReadyPeer(pod, result);
  result.awaited = role.kind != PodKind::kIgnored && !role.replica &&
                   (rules_.policy().when_idle() ||
                    (role.kind == PodKind::kBatch &&
                     !FindDoNotDisruptAnnotation(pod).empty()));
  has_awaited_pods_ |= result.awaited;
  result.awaits_handshake = std::ranges::any_of(
      result.pdbs, [this](PdbId id) { return rules_.IsHandshake(pdb(id)); });
  result.has_ordinal =
      role.replica && role.gang.empty() && role.workload.kind == "StatefulSet";
  result.tolerates_cordon = ToleratesCordon(pod);
  for (const std::string& name : role.applications) {
    const auto [application, added] = InternKey(application_ids_, name);
    if (added) application_names_.push_back(name);
    result.applications.emplace_back(application);
  }
  if (!pod.controller.kind.empty() && (role.replica || !result.pdbs.empty())) {
    OwnerRef owner = pod.controller;
    if (owner.kind == "ReplicaSet") {
      OwnerRef top =
          pod.finished() ? FindTopOwner(fleet_, pod, owner) : role.workload;
      if (top.kind == "Deployment") owner = std::move(top);
    }
    classes_[id].scale = pdbs_.InternScale(pod.ns, owner);
  }
  return id;
}

absl::string_view Workloads::GetPinnedNodeName(PodId id) const {
  if (pod(id).gang == kNone || !fleet_.pod(id).node.empty()) return "";
  return FindPinnedNodeName(fleet_.pod(id));
}

std::optional<NodeId> Workloads::FindAssignedNode(PodId id) const {
  const std::optional<NodeId> node = fleet_.NodeOf(id);
  return node ? node : fleet_.FindNode(GetPinnedNodeName(id));
}

absl::Span<const PodId> Workloads::GetPinnedPods(NodeId node) const {
  if (pinned_by_node_.empty()) return {};
  const auto found = pinned_by_node_.find(fleet_.node(node).name);
  if (found == pinned_by_node_.end()) return {};
  return found->second;
}

void Workloads::AddToClass(PodId id, PodClassId pod_class) {
  class_by_pod_[id] = pod_class;
  if (pod(id).gang != kNone) gangs_[pod(id).gang].pods.insert(id);
  if (pod(id).has_ordinal && !pod(id).terminating && !fleet_.pod(id).ready)
    workloads_[pod(id).workload].unready_pods.insert(id);
  if (const auto node = GetPinnedNodeName(id); !node.empty())
    pinned_by_node_[node].push_back(id);
  ++classes_[pod_class].size;
}

void Workloads::AddPod(PodId id) {
  if (id >= std::ssize(class_by_pod_))
    class_by_pod_.resize(id + 1, kEmptyClass);
  const PodClassId pod_class = CreateClass(fleet_.pod(id));
  AddToClass(id, pod_class);
  UpdatePdbCounters(classes_[pod_class], +1);
}

void Workloads::RemovePod(PodId id) {
  if (pod(id).gang != kNone) gangs_[pod(id).gang].pods.erase(id);
  if (pod(id).has_ordinal) workloads_[pod(id).workload].unready_pods.erase(id);
  if (const auto node = GetPinnedNodeName(id); !node.empty())
    std::erase(pinned_by_node_[node], id);
  const PodClassId pod_class = std::exchange(class_by_pod_[id], kEmptyClass);
  UpdatePdbCounters(classes_[pod_class], -1);
  if (--classes_[pod_class].size > 0) return;
  classes_[pod_class] = {};
  free_class_ids_.push_back(pod_class);
}

void Workloads::UpdatePdbCounters(const PodClass& pod_class, int delta) {
  const PodClassification& pod = pod_class.classification;
  pdbs_.UpdateCounters(pod.pdbs, pod_class.scale, pod.healthy,
                       pod.finished || pod.terminating, delta);
}

std::string Workloads::ExplainClassification(PodId id) const {
  std::string reason = ExplainRole(fleet_.pod(id), GetRole(id));
  if (pod(id).kind == PodKind::kIgnored) return reason;
  if (pod(id).healthy && !fleet_.pod(id).ready)
    reason += "; it counts as up while Running, since no peer pod is Ready";
  if (pod(id).awaits_handshake)
    reason +=
        "; its PDB releases it after the cordon, once its jobs have ended";
  if (const auto key = FindDoNotDisruptAnnotation(fleet_.pod(id));
      pod(id).awaited && !key.empty()) {
    absl::StrAppend(&reason, "; it is awaited for its annotation ", key);
  }
  return reason;
}

bool Workloads::IsOrdered(PodId id) const {
  if (!pod(id).has_ordinal) return false;
  const Controller* owner = FindOwner(fleet_, workloads_[pod(id).workload]);
  return owner == nullptr || !owner->parallel_pod_management;
}

std::optional<PodId> Workloads::FindUnreadyPredecessor(
    PodId id, absl::FunctionRef<bool(PodId)> will_recover) const {
  if (!pod(id).has_ordinal || !pod(id).healthy) return std::nullopt;
  const auto& unready = workloads_[pod(id).workload].unready_pods;
  if (unready.empty() || !IsOrdered(id)) return std::nullopt;
  std::optional<PodId> first;
  int lowest = ParseOrdinal(fleet_.pod(id));
  for (const PodId other : unready) {
    const int ordinal = ParseOrdinal(fleet_.pod(other));
    if (ordinal >= lowest || will_recover(other)) continue;
    lowest = ordinal;
    first = other;
  }
  return first;
}

std::optional<PodId> Workloads::FindLeaderToEvictFirst(PodId id) const {
  if (pod(id).gang == kNone) return std::nullopt;
  const Workload& workload = workloads_[pod(id).workload];
  if (workload.owner.kind != "LeaderWorkerSet") return std::nullopt;
  const Controller* owner = FindOwner(fleet_, workload);
  if (owner == nullptr || !owner->retries_left) return std::nullopt;
  const std::optional<PodId> leader =
      fleet_.FindPod(workload.ns, FindGroupLeaderName(fleet_.pod(id)));
  return leader && leader != id && pod(*leader).live() ? leader : std::nullopt;
}

std::optional<int> Workloads::GetDesiredReplicas(WorkloadId id) const {
  const Workload& workload = workloads_[id];
  // A LeaderWorkerSet's `replicas` counts gangs; any other owner's counts pods.
  const bool counts_gangs = workload.owner.kind == "LeaderWorkerSet";
  if (workload.has_gangs != counts_gangs) return std::nullopt;
  const Controller* owner = FindOwner(fleet_, workload);
  // The StatefulSet of the leaders has the same name, and a pod for each gang.
  if (counts_gangs && (owner == nullptr || !owner->replicas))
    owner =
        fleet_.FindController("StatefulSet", workload.ns, workload.owner.name);
  return owner == nullptr ? std::nullopt : owner->replicas;
}

}  // namespace hostwave
