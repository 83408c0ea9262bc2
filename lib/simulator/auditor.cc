#include "simulator/auditor.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "base/text.h"

namespace hostwave::sim {
namespace {

bool IsInService(const Node& node) { return node.ready && !node.cordoned; }

std::string FormatName(const Pdb& pdb) { return "PDB " + QualifyName(pdb); }

}  // namespace

Auditor::Auditor(SimulatedCluster& cluster, const v1::Plan& plan)
    : cluster_(cluster), scope_(plan) {
  scope_.ExcludeHostsInMaintenance(fleet_);
  for (const v1::WorkloadImpact& workload : plan.workloads())
    workload_states_[workload.name()].floor = workload.floor();
  cluster.AddListener(*this);
  initial_in_service_count_ = in_service_count_;
  for (NodeId id : fleet_.nodes().ids()) {
    for (Cap* cap : GetCaps(fleet_.node(id))) ++cap->node_count;
  }
  TakeSample();
}

std::vector<Auditor::ReplicaBudget*> Auditor::GetReplicaBudgets(PodId id) {
  std::vector<ReplicaBudget*> budgets;
  const auto add = [&](const std::string& name, int floor_index,
                       std::optional<int> desired_replicas = std::nullopt) {
    const auto entry =
        replica_budgets_.try_emplace(name, name, floor_index, desired_replicas);
    budgets.push_back(&entry.first->second);
  };
  const Pod& pod = fleet_.pod(id);
  for (int i = 0; i < rules_.policy().floors_size(); ++i) {
    if (const auto group = rules_.FindFloorGroup(i, pod))
      add(absl::StrCat("floor ", i + 1, " (", *group, " in ", pod.ns, ")"), i);
  }
  const PodClassification& pod_class = workloads_.pod(id);
  if (!pod_class.replica || HasExplicitBudget(id)) return budgets;
  add(FormatDefaultBudgetName(workloads_.workload(pod_class.workload).name),
      kNone, workloads_.GetDesiredReplicas(pod_class.workload));
  for (const ApplicationId app : pod_class.applications)
    add(FormatDefaultBudgetName(workloads_.application_name(app)), kNone);
  return budgets;
}

std::vector<Auditor::Cap*> Auditor::GetCaps(const Node& node) {
  std::vector<Cap*> caps;
  const auto add = [&](const Cap& cap) {
    caps.push_back(&caps_.try_emplace(cap.name, cap).first->second);
  };
  const v1::Policy& policy = rules_.policy();
  if (policy.batch_size() > 0) add({"batch size", policy.batch_size()});
  for (int index = 0; index < policy.caps_size(); ++index) {
    if (const auto group = rules_.FindCapGroup(index, node)) {
      add({absl::StrCat("cap ", index + 1, " (", *group, ")"),
           policy.caps(index).max_nodes(), policy.caps(index).max_percent()});
    }
  }
  return caps;
}

bool Auditor::HasExplicitBudget(PodId id) const {
  const auto is_covered = [&](PodId pod) {
    for (int index = 0; index < rules_.policy().floors_size(); ++index) {
      if (rules_.FindFloorGroup(index, fleet_.pod(pod))) return true;
    }
    return std::ranges::any_of(workloads_.pod(pod).pdbs, [&](PdbId pdb) {
      return !rules_.IsHandshake(workloads_.pdb(pdb));
    });
  };
  const GangId gang = workloads_.pod(id).gang;
  if (is_covered(id)) return true;
  return gang != kNone &&
         std::ranges::any_of(workloads_.gang(gang).pods, is_covered);
}

void Auditor::RevisePlan(const v1::Plan& plan) {
  WidenedLimits& limits = revised_limits_.emplace();
  for (const v1::Budget& budget : plan.budgets()) {
    if (budget.widened()) limits[budget.name()] = budget.limit();
  }
}

int Auditor::ComputeMinReplicas(const ReplicaBudget& budget) const {
  // Initial replicas in excess of `desired_replicas` do not raise the minimum.
  const int replicas = std::min(budget.replicas.initial,
                                budget.desired_replicas.value_or(INT_MAX)) +
                       budget.scaling_delta;
  if (budget.floor_index == kNone) {
    int widened_limit =
        revised_limits_ ? 0 : rules_.GetWidenedLimit(budget.name);
    if (revised_limits_ && revised_limits_->contains(budget.name))
      widened_limit = revised_limits_->at(budget.name);
    return replicas - std::max({1, replicas / 4, widened_limit});
  }
  const v1::Floor& floor = rules_.policy().floors(budget.floor_index);
  return std::max(floor.keep(), (replicas * floor.keep_percent() + 99) / 100);
}

bool Auditor::WasUnavailable(PodId id) {
  const auto is_unavailable = [this](PodId pod) {
    const std::optional<NodeId> node = fleet_.NodeOf(pod);
    return !workloads_.pod(pod).healthy ||
           (node && fleet_.node(*node).down() &&
            fleet_.node(*node).name != attribution_->triggered_node);
  };
  const GangId gang = workloads_.pod(id).gang;
  if (gang == kNone) return is_unavailable(id);
  auto& cache = attribution_->gang_was_unavailable;
  if (!cache.contains(gang))
    cache[gang] =
        std::ranges::any_of(workloads_.gang(gang).pods, is_unavailable);
  return cache[gang];
}

bool Auditor::AddToGroup(PodId pod, ReplicaGroup& group) {
  int* missing = nullptr;
  if (const GangId id = workloads_.pod(pod).gang; id != kNone) {
    const Gang& gang = workloads_.gang(id);
    // The size is set once: later, `gang.pods` has terminating pods too.
    const auto [entry, inserted] =
        group.missing_pod_counts.try_emplace(gang.name, gang.size);
    missing = &entry->second;
    if (inserted && gang.size <= 0) {
      *missing = static_cast<int>(std::ranges::count_if(
          gang.pods, [&](PodId peer) { return workloads_.pod(peer).live(); }));
    }
  }
  memberships_[pod].emplace_back(&group, missing);
  changed_groups_.push_back(&group);
  const bool completes_replica = missing == nullptr || --*missing == 0;
  if (completes_replica) ++group.available;
  return completes_replica;
}

Auditor::JobReplica* Auditor::FindJobReplica(PodId id) {
  const Pod& pod = fleet_.pod(id);
  if (pod.controller.kind != "Job") return nullptr;
  const GangId gang = workloads_.pod(id).gang;
  if (gang != kNone) return &job_replicas_[workloads_.gang(gang).name];
  const auto [entry, is_new] = job_replicas_.try_emplace(QualifyName(pod));
  // A replacement pod has a new name, and continues an ended replica.
  if (is_new) {
    if (auto ended = ended_pods_.extract({pod.ns, pod.controller.name}))
      entry->second = std::exchange(*ended.mapped(), {});
  }
  return &entry->second;
}

void Auditor::SetEnded(JobReplica& replica, bool has_ended) {
  if (std::exchange(replica.has_ended, has_ended) == has_ended) return;
  for (ReplicaBudget* floor : replica.floors) {
    const int before = ComputeMinReplicas(*floor);
    floor->scaling_delta += has_ended ? -1 : 1;
    if (ComputeMinReplicas(*floor) < before)
      ExpireCredit(floor->name, cluster_.now());
  }
}

void Auditor::AttributeRemoval(PodId id, Mutation mutation) {
  JobReplica* job = FindJobReplica(id);
  const GangId gang = workloads_.pod(id).gang;
  // A terminating pod's replacement is already scheduled.
  const bool is_last_pod =
      !fleet_.pod(id).terminating &&
      (gang == kNone || workloads_.gang(gang).pods.size() == 1);
  if (job != nullptr && is_last_pod && gang == kNone)
    ended_pods_.insert(
        {{fleet_.pod(id).ns, fleet_.pod(id).controller.name}, job});
  AttributeToExternalCause(mutation, cluster_.now());
  if (job != nullptr && is_last_pod) SetEnded(*job, true);
}

void Auditor::OnPod(PodId id, int sign) {
  const PodClassification& pod_class = workloads_.pod(id);
  const bool is_healthy = pod_class.healthy && pod_class.workload != kNone;
  if (sign > 0) {
    JobReplica* job = FindJobReplica(id);
    if (job != nullptr) SetEnded(*job, false);
    const absl::Time unready_since = TrackUnreadyTime(id, is_healthy);
    if (!is_healthy) return;
    const std::string& name = workloads_.workload(pod_class.workload).name;
    AddToGroup(id, workload_states_[name].replicas);
    for (ReplicaBudget* budget : GetReplicaBudgets(id)) {
      if (!AddToGroup(id, budget->replicas)) continue;
      ExpireCredit(budget->name, unready_since);
      if (job != nullptr && budget->replicas.initial == 0 &&
          budget->floor_index != kNone)
        job->floors.insert(budget);
    }
    for (PdbId pdb : pod_class.pdbs)
      ExpireCredit(FormatName(workloads_.pdb(pdb)), unready_since);
    return;
  }
  if (is_healthy && attribution_ && !WasUnavailable(id)) {
    for (PdbId pdb : pod_class.pdbs) {
      attribution_->healthy_counts.try_emplace(
          pdb, workloads_.GetPdbState(pdb).healthy);
    }
    for (const ReplicaBudget* budget : GetReplicaBudgets(id)) {
      attribution_->available_counts.try_emplace(budget,
                                                 budget->replicas.available);
    }
  }
  // Even if it is unhealthy: a PDB change may have reclassified a counted pod.
  for (const auto& [group, missing] : std::exchange(memberships_[id], {})) {
    if (missing == nullptr || ++*missing == 1) --group->available;
    changed_groups_.push_back(group);
  }
}

void Auditor::AttributeToDriver(Mutation mutation,
                                const std::string& triggered_node) {
  attribution_ = Attribution{.triggered_node = triggered_node};
  mutation();
  for (const auto& [id, before] : attribution_->healthy_counts) {
    const Pdb& pdb = workloads_.pdb(id);
    const PdbState state = workloads_.GetPdbState(id);
    if (state.healthy < before && !rules_.IsOverridden(pdb))
      CheckBudget(FormatName(pdb), state.healthy, state.desired);
  }
  for (const auto& [budget, before] : attribution_->available_counts) {
    if (const int after = budget->replicas.available; after < before)
      CheckBudget(budget->name, after, ComputeMinReplicas(*budget));
  }
  attribution_.reset();
}

void Auditor::CheckBudget(const std::string& name, int available, int minimum) {
  if (available >= minimum) return;
  const std::multiset<absl::Time>& times = credits_[name];
  const auto credit =
      std::distance(times.upper_bound(surge_request_time_), times.end());
  (available + credit < minimum ? broken_budgets_ : credited_budgets_)
      .insert(name);
}

void Auditor::AttributeToSurge(Mutation mutation, absl::Time request_time) {
  std::swap(broken_budgets_, broken_by_surges_);
  surge_request_time_ = request_time;
  AttributeToDriver(mutation);
  surge_request_time_ = absl::InfiniteFuture();
  std::swap(broken_budgets_, broken_by_surges_);
}

std::map<std::string, int> Auditor::ComputeMargins() const {
  std::map<std::string, int> margins;
  for (PdbId id(0); id < workloads_.pdb_count(); ++id) {
    const PdbState state = workloads_.GetPdbState(id);
    margins[FormatName(workloads_.pdb(id))] = state.healthy - state.desired;
  }
  for (const auto& [name, budget] : replica_budgets_)
    margins[name] = budget.replicas.available - ComputeMinReplicas(budget);
  return margins;
}

void Auditor::AttributeToExternalCause(Mutation mutation,
                                       absl::Time cause_time) {
  std::map<std::string, int> before = ComputeMargins();
  mutation();
  for (const auto& [name, margin] : ComputeMargins()) {
    for (int lost = before[name] - margin; lost > 0; --lost)
      credits_[name].insert(cause_time);
  }
}

absl::Time Auditor::TrackUnreadyTime(PodId id, bool is_healthy) {
  auto& [uid, time] = unready_times_[id];
  if (std::exchange(uid, fleet_.pod(id).uid) != fleet_.pod(id).uid)
    time.reset();
  const absl::Time since = time.value_or(cluster_.now());
  time = is_healthy ? std::nullopt : std::optional(since);
  return since;
}

// A pod replaces no loss that is later than `unready_since`. Of the other
// credits this removes the latest, which is the strictest choice.
void Auditor::ExpireCredit(const std::string& name, absl::Time unready_since) {
  const auto times = credits_.find(name);
  if (times == credits_.end()) return;
  const auto end = times->second.upper_bound(unready_since);
  if (end != times->second.begin()) times->second.erase(std::prev(end));
}

void Auditor::RecordKilledPod(PodId pod) {
  if (scope_.Contains(fleet_, workloads_, pod)) {
    audit_.set_pods_killed(audit_.pods_killed() + 1);
  } else {
    audit_.set_pods_killed_outside_plan(audit_.pods_killed_outside_plan() + 1);
  }
}

void Auditor::RecordScaling(PodId pod, int sign) {
  for (ReplicaBudget* budget : GetReplicaBudgets(pod))
    budget->scaling_delta += sign;
  WorkloadState& state =
      workload_states_[workloads_.workload(workloads_.pod(pod).workload).name];
  state.scaling_delta += sign;
  if (sign < 0 && state.scaling_delta < 0)
    state.floor = std::max(0, state.floor - 1);
}

void Auditor::BeginDisruption(const Node& node) {
  if (node.down() || !disrupted_nodes_.insert(node.name).second) return;
  for (Cap* cap : GetCaps(node)) {
    const int percent_limit = cap->node_count * cap->max_percent / 100;
    if (++cap->disrupted_count > std::max({1, cap->max_nodes, percent_limit}))
      broken_budgets_.insert(cap->name);
  }
}

void Auditor::EndDisruption(const Node& node) {
  if (disrupted_nodes_.erase(node.name) == 0) return;
  for (Cap* cap : GetCaps(node)) --cap->disrupted_count;
}

void Auditor::AccumulateHours() {
  const double hours = absl::ToDoubleHours(cluster_.now() - accumulated_until_);
  accumulated_until_ = cluster_.now();
  const int64_t lost_count =
      std::max<int64_t>(0, initial_in_service_count_ - in_service_count_);
  audit_.set_lost_accelerator_hours(audit_.lost_accelerator_hours() +
                                    hours * static_cast<double>(lost_count));
  audit_.set_idle_accelerator_hours(audit_.idle_accelerator_hours() +
                                    hours * static_cast<double>(idle_count_));
}

void Auditor::OnNode(NodeId id, int sign) {
  const Node& node = fleet_.node(id);
  if (!IsInService(node)) return;
  AccumulateHours();
  in_service_count_ += sign * node.hardware.accelerators;
  idle_count_ += sign * idle_counts_by_node_[node.name];
}

void Auditor::AddIdleAccelerators(const std::string& node, int delta) {
  AccumulateHours();
  idle_counts_by_node_[node] += delta;
  const std::optional<NodeId> id = fleet_.FindNode(node);
  if (id && IsInService(fleet_.node(*id))) idle_count_ += delta;
}

void Auditor::TakeSample() {
  AccumulateHours();
  for (ReplicaGroup* group : std::exchange(changed_groups_, {})) {
    if (group->initial == 0)
      group->initial = group->min_available = group->available;
    group->min_available = std::min(group->min_available, group->available);
  }
}

v1::Audit Auditor::BuildAudit() const {
  v1::Audit audit = audit_;
  for (const auto& [name, state] : workload_states_) {
    if (state.replicas.min_available == state.replicas.initial) continue;
    v1::Availability& entry = *audit.add_availability();
    entry.set_name(name);
    entry.set_replicas(state.replicas.initial);
    entry.set_lowest_available(state.replicas.min_available);
    entry.set_floor(state.floor);
  }
  std::ranges::sort(*audit.mutable_availability(), {}, &v1::Availability::name);
  auto broken = broken_budgets_;
  for (const std::string& name : broken_by_surges_) {
    if (broken.insert(name).second) audit.add_broken_by_surges(name);
  }
  audit.mutable_broken_budgets()->Add(broken.begin(), broken.end());
  for (const auto& name : credited_budgets_) audit.add_credited_budgets(name);
  return audit;
}

}  // namespace hostwave::sim
