#include "simulator/pods.h"

#include <functional>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "workload/job_name.h"

namespace hostwave::sim {
namespace {

// From a cordon until a Slurm operator releases its pod. A real operator waits
// for the Slurm jobs, but the input does not have their end times.
constexpr absl::Duration kHandshakeTime = absl::Minutes(2);

// Includes the name, because a trimmed dump has no uids.
std::string GetTemplateKey(const Pod& pod) {
  return absl::StrCat(QualifyName(pod), "/", pod.uid);
}

// Returns `labels`, changed so that they do not match `requirement`.
Labels MakeMismatch(const Requirement& requirement, const Labels& labels) {
  if (requirement.op == Requirement::Op::kNotIn)
    return labels.With(requirement.key, requirement.values[0]);
  if (requirement.op == Requirement::Op::kDoesNotExist)
    return labels.With(requirement.key, "true");
  return labels.Without(requirement.key);
}

}  // namespace

Pods::Pods(SimulatedCluster& cluster, Scheduler& scheduler, Auditor& auditor)
    : cluster_(cluster), scheduler_(scheduler), auditor_(auditor) {
  cluster.AddListener(*this);
  for (PodId id : fleet_.pods()) {
    const Pod& pod = fleet_.pod(id);
    if (!pod.terminating) continue;
    cluster.RunAfter(pod.grace_period, [this, pod] {
      if (cluster_.FindPod(pod)) cluster_.Put(Removal{"Pod", pod.ns, pod.name});
    });
  }
}

void Pods::OnPod(PodId id, int sign) {
  if (workloads_.pod(id).workload == kNone) return;
  const Workload& workload = workloads_.workload(workloads_.pod(id).workload);
  const std::string& name = workload.name;
  if (sign > 0 && workloads_.IsOrdered(id)) {
    const Pod& pod = fleet_.pod(id);
    std::set<int>& unready = ordered_sets_[name].unready_ordinals;
    if (!pod.ready && !pod.terminating) unready.insert(ParseOrdinal(pod));
    if (pod.ready && unready.erase(ParseOrdinal(pod)) > 0)
      cluster_.RunAfter(absl::ZeroDuration(),
                        [this, name] { CreateNextInOrder(name); });
  }
  if (!workload.suspend) return;
  auto& pods = jobs_[name].pods;
  sign > 0 ? void(pods.insert(id)) : void(pods.erase(id));
}

std::optional<PodId> Pods::FindPod(const v1::PodRef& ref) const {
  return cluster_.FindPod(
      {.ns = ref.namespace_(), .name = ref.name(), .uid = ref.uid()});
}

std::vector<Pod> Pods::CopySortedPods(std::vector<PodId> ids) const {
  SortPods(fleet_, ids);
  const auto copy_pod = [this](PodId id) { return fleet_.pod(id); };
  return {std::from_range, ids | std::views::transform(copy_pod)};
}

std::vector<Pod> Pods::ListPodsToDrain(const std::string& node) const {
  const std::optional<NodeId> id = fleet_.FindNode(node);
  if (!id) return {};
  std::vector<PodId> ids;
  for (PodId pod : fleet_.PodsOn(*id)) {
    if (workloads_.pod(pod).kind != PodKind::kIgnored) ids.push_back(pod);
  }
  return CopySortedPods(std::move(ids));
}

PodTemplate Pods::GetTemplate(PodId id) const {
  const Pod& pod = fleet_.pod(id);
  const auto stored = templates_.find(GetTemplateKey(pod));
  PodTemplate result =
      stored != templates_.end() ? stored->second : PodTemplate{.pod = pod};
  if (const std::optional<NodeId> node = fleet_.FindNode(pod.node)) {
    const Hardware& hardware = fleet_.node(*node).hardware;
    result.pod.node = pod.node;
    result.pool = hardware.pool;
    const bool standalone = workloads_.pod(id).kind == PodKind::kServing &&
                            workloads_.pod(id).gang == kNone;
    result.pinned =
        pod.constrained || pod.claims_devices ||
        (hardware.multi_host_tpu && pod.wants_accelerator() && !standalone);
  }
  return result;
}

void Pods::ReplacePod(PodTemplate source, const std::string& workload,
                      const std::string& gang) {
  if (const auto job = jobs_.find(workload);
      job != jobs_.end() && !job->second.suspended_by.empty()) {
    job->second.replacements.emplace_back(std::move(source), gang);
  } else if (ordered_sets_.contains(workload)) {
    const int ordinal = ParseOrdinal(source.pod);
    ordered_sets_[workload].replacements[ordinal] = std::move(source);
    CreateNextInOrder(workload);
  } else {
    CreatePod(std::move(source), gang);
  }
}

void Pods::CreateNextInOrder(const std::string& workload) {
  auto& [unready_ordinals, replacements] = ordered_sets_[workload];
  const auto next = replacements.begin();
  if (next == replacements.end()) return;
  if (unready_ordinals.empty() || next->first <= *unready_ordinals.begin())
    CreatePod(std::move(replacements.extract(next).mapped()), "");
}

PodId Pods::CreatePod(PodTemplate source, const std::string& gang) {
  Pod& pod = source.pod;
  templates_.erase(GetTemplateKey(pod));
  pod.uid = cluster_.GenerateId();
  pod.terminations.clear();
  if (pod.controller.kind == "ReplicaSet")
    pod.name = absl::StrCat(pod.controller.name, "-", pod.uid);
  templates_[GetTemplateKey(pod)] = source;
  return scheduler_.SubmitPod(std::move(source), [this, gang] {
    const auto entry = stopped_gangs_.find(gang);
    if (entry == stopped_gangs_.end() || --entry->second.missing_pod_count > 0)
      return;
    for (const auto& [node, count] : entry->second.idle_accelerators)
      auditor_.AddIdleAccelerators(node, -count);
    stopped_gangs_.erase(entry);
  });
}

void Pods::TerminatePod(const Pod& pod, bool immediately) {
  const std::optional<PodId> id = cluster_.FindPod(pod);
  if (!id || fleet_.pod(*id).terminating) return;
  const WorkloadId workload_id = workloads_.pod(*id).workload;
  const GangId gang_id = workloads_.pod(*id).gang;
  std::function<void()> replace = [] {};
  if (!pod.controller.kind.empty() && workload_id != kNone) {
    replace =
        std::bind_front(&Pods::ReplacePod, this, GetTemplate(*id),
                        workloads_.workload(workload_id).name,
                        gang_id == kNone ? "" : workloads_.gang(gang_id).name);
  }
  if (workloads_.IsOrdered(*id)) {
    ordered_sets_[workloads_.workload(workload_id).name]
        .unready_ordinals.insert(ParseOrdinal(pod));
  }
  cluster_.EditPod(*id, [](Pod& updated) {
    updated.terminating = true;
    updated.ready = false;
  });
  // A ReplicaSet generates a new name, so it need not wait for the deletion.
  if (pod.controller.kind == "ReplicaSet") std::exchange(replace, [] {})();
  const bool graceful = !immediately && !pod.node.empty();
  cluster_.RunAfter(graceful ? pod.grace_period : absl::ZeroDuration(),
                    [this, pod, replace = std::move(replace)] {
                      if (cluster_.FindPod(pod))
                        cluster_.Put(Removal{"Pod", pod.ns, pod.name});
                      replace();
                    });
}

void Pods::RecordGangStop(const Gang& gang) {
  const auto [entry, inserted] = stopped_gangs_.try_emplace(gang.name);
  for (PodId member : gang.pods) {
    const Pod& pod = fleet_.pod(member);
    if (pod.terminating || !pod.ready) continue;
    ++entry->second.missing_pod_count;
    if (!inserted) continue;
    const int count = pod.requests.accelerators();
    entry->second.idle_accelerators.emplace_back(pod.node, count);
    auditor_.AddIdleAccelerators(pod.node, count);
  }
}

void Pods::TerminateWithGang(PodId id, bool immediately) {
  const Pod pod = fleet_.pod(id);
  if (pod.terminating || workloads_.pod(id).gang == kNone)
    return TerminatePod(pod, immediately);
  const Gang& gang = workloads_.gang(workloads_.pod(id).gang);
  RecordGangStop(gang);
  for (const Pod& member : CopySortedPods({std::from_range, gang.pods}))
    TerminatePod(member, immediately && member.node == pod.node);
}

void Pods::AuditEviction(PodId id) {
  const PodClassification& pod_class = workloads_.pod(id);
  const auto report = [&](absl::string_view problem) {
    auditor_.AddViolation("evicted ", QualifyName(fleet_.pod(id)), problem);
  };
  if (pod_class.kind == PodKind::kIgnored) {
    report(", which a drain must not evict");
  } else if (pod_class.kind == PodKind::kFragile &&
             !cluster_.rules.policy().allow_pod_loss()) {
    report(", which is fragile");
  } else if (pod_class.gang != kNone &&
             workloads_.workload(pod_class.workload).suspend) {
    report(", whose gang can be suspended");
  } else if (workloads_.FindLeaderToEvictFirst(id)) {
    report(" before its leader, which consumes a group restart");
  }
}

v1::ActionResult Pods::EvictPod(const v1::PodRef& ref) {
  const std::optional<PodId> id = FindPod(ref);
  if (!id || fleet_.pod(*id).terminating) return MakeResult(Outcome::DONE);
  const Eviction response = workloads_.PredictEviction(*id);
  if (response == Eviction::kMultiplePdbs)
    return MakeResult(Outcome::REFUSED, "several PDBs select it");
  if (response != Eviction::kAccepted)
    return MakeResult(Outcome::RETRY, "its PDB allows no disruption now");
  AuditEviction(*id);
  return DeletePod(ref);
}

v1::ActionResult Pods::DeletePod(const v1::PodRef& ref) {
  if (const std::optional<PodId> id = FindPod(ref))
    auditor_.AttributeToDriver([&] { TerminateWithGang(*id); });
  return MakeResult(Outcome::DONE);
}

void Pods::SetSuspendedBy(const v1::WorkloadRef& ref, const std::string& run) {
  jobs_[FormatJobName(ref)].suspended_by = run;
  if (const Controller* owner =
          fleet_.FindController(ref.kind(), ref.namespace_(), ref.name())) {
    Controller updated = *owner;
    updated.suspended = !run.empty();
    updated.held_by = run;
    cluster_.Put(std::move(updated));
  }
}

void Pods::SuspendJob(const v1::WorkloadRef& ref, const std::string& run) {
  const auto job = jobs_.find(FormatJobName(ref));
  if (job == jobs_.end() || !job->second.suspended_by.empty()) return;
  SetSuspendedBy(ref, run);
  auditor_.AttributeToDriver([&] {
    for (const Pod& pod : CopySortedPods({std::from_range, job->second.pods}))
      TerminateWithGang(*fleet_.FindPod(pod.ns, pod.name));
  });
}

void Pods::ResumeJob(const v1::WorkloadRef& ref, const std::string& run) {
  const auto job = jobs_.find(FormatJobName(ref));
  if (job == jobs_.end() || job->second.suspended_by != run) return;
  SetSuspendedBy(ref, "");
  for (auto& [source, gang] : std::exchange(job->second.replacements, {}))
    ReplacePod(std::move(source), job->first, gang);
}

void Pods::DrainNode(const std::string& node, bool force) {
  for (const Pod& pod : ListPodsToDrain(node)) {
    const PodId id = *fleet_.FindPod(pod.ns, pod.name);
    if (force || workloads_.PredictEviction(id) == Eviction::kAccepted)
      TerminateWithGang(id);
  }
}

void Pods::StartHandshakes(const std::string& node) {
  for (const PodId id : fleet_.PodsOn(*fleet_.FindNode(node))) {
    if (!workloads_.pod(id).awaits_handshake) continue;
    const Pod& pod = fleet_.pod(id);
    // Stores the current labels, so that the PDB selects the replacement.
    templates_.try_emplace(GetTemplateKey(pod), GetTemplate(id));
    cluster_.RunAfter(kHandshakeTime, [this, pod] { CompleteHandshake(pod); });
  }
}

void Pods::CompleteHandshake(const Pod& pod) {
  const std::optional<PodId> id = cluster_.FindPod(pod);
  if (!id) return;
  cluster_.EditPod(*id, [&](Pod& released) {
    for (const PdbId pdb_id : workloads_.pod(*id).pdbs) {
      const Pdb& pdb = workloads_.pdb(pdb_id);
      if (!cluster_.rules.IsHandshake(pdb) || pdb.selector->empty()) continue;
      const Requirement* requirement = FindHandshakeRequirement(pdb);
      if (requirement == nullptr) requirement = &pdb.selector->back();
      released.labels = MakeMismatch(*requirement, released.labels);
    }
  });
}

void Pods::KillPods(const std::string& node) {
  for (const Pod& pod : ListPodsToDrain(node)) {
    const PodId id = *fleet_.FindPod(pod.ns, pod.name);
    if (!pod.terminating) auditor_.RecordKilledPod(id);
    TerminateWithGang(id, /*immediately=*/true);
  }
}

void Pods::ScaleWorkload(PodId pod, int sign) {
  if (!workloads_.pod(pod).healthy || workloads_.pod(pod).gang != kNone ||
      fleet_.pod(pod).controller.kind != "ReplicaSet")
    return;
  PodTemplate source = GetTemplate(pod);
  if (sign > 0) {
    source.added_by_scaling = true;
    return AddReplica(std::move(source));
  }
  if (!source.added_by_scaling) removed_by_scaling_.push_back(source);
  RemoveReplica(pod);
}

void Pods::UndoScaling() {
  std::vector<PodId> pods = fleet_.pods();
  SortPods(fleet_, pods);
  for (PodId id : pods) {
    if (!fleet_.pod(id).terminating && GetTemplate(id).added_by_scaling)
      RemoveReplica(id);
  }
  for (PodTemplate& source : std::exchange(removed_by_scaling_, {}))
    AddReplica(std::move(source));
}

// Adds `sign` to the replicas of the ReplicaSet of `pod`, and of its owner.
void Pods::ResizeOwners(const Pod& pod, int sign) {
  for (OwnerRef ref = pod.controller; !ref.kind.empty();) {
    const Controller* owner = fleet_.FindController(ref.kind, pod.ns, ref.name);
    if (owner == nullptr || !owner->replicas) break;
    Controller scaled = *owner;
    *scaled.replicas += sign;
    ref = ref.kind == "ReplicaSet" ? scaled.controller : OwnerRef();
    cluster_.Put(std::move(scaled));
  }
}

void Pods::AddReplica(PodTemplate source) {
  ResizeOwners(source.pod, +1);
  // With a new uid, CreatePod keeps the template of the pod that was copied.
  source.pod.uid = cluster_.GenerateId();
  const PodId id = CreatePod(std::move(source), "");
  auditor_.RecordScaling(id, +1);
  cluster_.RecountPdbs(workloads_.pod(id).pdbs);
}

void Pods::RemoveReplica(PodId id) {
  const Pod pod = fleet_.pod(id);
  const auto pdbs = workloads_.pod(id).pdbs;
  ResizeOwners(pod, -1);
  auditor_.RecordScaling(id, -1);
  cluster_.Put(Removal{"Pod", pod.ns, pod.name});
  cluster_.RecountPdbs(pdbs);
}

}  // namespace hostwave::sim
