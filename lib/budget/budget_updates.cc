// BudgetTracker's incremental updates. Each subtracts the changed object's old
// contribution from the counters, and adds its new one.

#include <algorithm>
#include <cassert>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "budget/budget_tracker.h"

namespace hostwave {
namespace {

template <typename T>
T& GetOrGrow(std::vector<T>& table, int index,
             const std::type_identity_t<T>& fill_value = {}) {
  if (static_cast<size_t>(index) >= table.size()) {
    table.resize(index + 1, fill_value);
  }
  return table[index];
}

// Rules of one kind may yield the same group name, so several are numbered.
std::string FormatRuleName(absl::string_view kind, int index, int count) {
  return count == 1 ? std::string(kind) : absl::StrCat(kind, " ", index + 1);
}

std::string FormatPdbBudgetName(const Pdb& pdb) {
  return absl::StrCat("PDB ", QualifyName(pdb));
}

[[maybe_unused]] bool AreCountersConsistent(const BudgetState& state) {
  return state.member_count >= 0 && state.up >= 0 &&
         (state.counts_nodes()
              ? state.up <= state.member_count
              : state.up <= state.serving && state.serving <= state.healthy);
}

}  // namespace

BudgetTracker::BudgetTracker(const Fleet& fleet, const Rules& rules)
    : fleet_(fleet),
      rules_(rules),
      nodes_(fleet.node_id_limit()),
      budgets_by_node_(fleet.node_id_limit()),
      is_partial_dump_(fleet.IsPartialDump()) {
  for (const NodeId id : fleet.nodes().ids()) UpdateNodeCounters(id);
  CountAllPods();
}

void BudgetTracker::Rebuild() {
  for (BudgetId id = 0; id < size(); ++id) {
    BudgetState& state = MarkDirty(id);
    if (state.counts_nodes()) continue;
    state.source = kNone;
    state.is_application = false;
    state.member_count = state.exempt = 0;
    state.healthy = state.serving = state.up = 0;
  }
  budget_by_pdb_.clear();
  budget_by_workload_.clear();
  gangs_.clear();
  CountAllPods();
}

void BudgetTracker::CountAllPods() {
  PeerIndex peers = workloads_ ? workloads_->peers() : PeerIndex();
  workloads_.emplace(fleet_, rules_, std::move(peers));
  pods_.assign(fleet_.pod_id_limit(), {});
  coverages_.assign(1, {});
  // The in-service pods of a class that are in no gang are counted at once.
  std::vector<std::pair<PodId, int>> batches;  // A sample pod, and the count.
  for (const PodId id : fleet_.pods()) {
    const PodClassId pod_class = workloads_->GetPodClass(id);
    // Classes are numbered in the order of their first pods.
    if (pod_class == std::ssize(coverages_)) UpdateCoverage(id);
    if (workloads_->pod(id).gang == kNone && ComputePodEntry(id).in_service()) {
      auto& batch = GetOrGrow(batches, pod_class);
      batch = {id, batch.second + 1};
    } else {
      AddToCounters(id);
    }
  }
  for (const auto& [sample, count] : batches) {
    if (count > 0) UpdateCounters(GetReplica(sample), count);
  }
}

BudgetId BudgetTracker::InternBudget(const std::string& name,
                                     v1::Budget::Kind kind, int source) {
  const auto [entry, added] = ids_.try_emplace(name, budgets_.size());
  if (added) {
    budgets_.push_back({.name = name,
                        .kind = kind,
                        .widened_limit = rules_.GetWidenedLimit(name)});
  }
  budgets_[entry->second].source = source;
  return entry->second;
}

BudgetId BudgetTracker::FindOrAddFloor(const std::string& name) {
  const std::optional<BudgetId> id = Find(name);
  return id ? *id : InternBudget(name, v1::Budget::FLOOR, kNone);
}

void BudgetTracker::UpdateCoverage(PodId id) {
  Coverage& coverage = GetOrGrow(coverages_, workloads_->GetPodClass(id)) = {};
  const PodClassification& pod = workloads_->pod(id);
  if (pod.kind == PodKind::kIgnored) return;
  for (const PdbId pdb_id : pod.pdbs) {
    const Pdb& pdb = workloads_->pdb(pdb_id);
    if (pod.awaits_handshake && rules_.IsHandshake(pdb)) continue;
    coverage.covered = true;
    if (rules_.IsOverridden(pdb)) continue;
    BudgetId& budget = GetOrGrow(budget_by_pdb_, pdb_id, kNone);
    if (budget == kNone)
      budget = InternBudget(FormatPdbBudgetName(pdb), v1::Budget::PDB, pdb_id);
    coverage.budgets.push_back(budget);
  }
  const int floor_count = rules_.policy().floors_size();
  for (int floor = 0; floor < floor_count; ++floor) {
    const auto group = rules_.FindFloorGroup(floor, fleet_.pod(id));
    if (!group) continue;
    coverage.covered = true;
    coverage.budgets.push_back(
        InternBudget(absl::StrCat(FormatRuleName("floor", floor, floor_count),
                                  " on ", fleet_.pod(id).ns, "/", *group),
                     v1::Budget::FLOOR, floor));
  }
  if (!pod.replica) return;
  coverage.default_count = 1 + static_cast<int>(pod.applications.size());
  BudgetId& budget = GetOrGrow(budget_by_workload_, pod.workload, kNone);
  if (budget == kNone) {
    const std::string& name = workloads_->workload(pod.workload).name;
    budget = InternBudget(FormatDefaultBudgetName(name), v1::Budget::DEFAULT,
                          pod.workload);
  }
  coverage.budgets.push_back(budget);
  for (const ApplicationId application : pod.applications) {
    coverage.budgets.push_back(InternBudget(
        FormatDefaultBudgetName(workloads_->application_name(application)),
        v1::Budget::DEFAULT, application));
    budgets_[coverage.budgets.back()].is_application = true;
  }
}

BudgetTracker::Replica BudgetTracker::GetReplica(PodId id) const {
  const GangId gang = workloads_->pod(id).gang;
  if (gang != kNone) return gangs_[gang];
  Replica replica;
  UpdateReplica(id, +1, replica);
  return replica;
}

BudgetTracker::PodEntry BudgetTracker::ComputePodEntry(PodId id) {
  PodEntry entry;
  const PodClassification& pod = workloads_->pod(id);
  if (pod.kind == PodKind::kIgnored) return entry;
  if (const auto node = fleet_.NodeOf(id); node && pod.live())
    entry = {.stopped = nodes_[*node].down, .held = nodes_[*node].held};
  const auto mark = marked_stopped_.find(id);
  if (mark == marked_stopped_.end()) return entry;
  if (mark->second == fleet_.pod(id).uid)
    return {.stopped = true, .held = entry.held};
  marked_stopped_.erase(mark);  // A new pod has taken the name.
  return entry;
}

void BudgetTracker::AddToCounters(PodId id) {
  GetOrGrow(pods_, id) = ComputePodEntry(id);
  const PodClassification& pod = workloads_->pod(id);
  if (pod.gang == kNone) return UpdateCounters(GetReplica(id), +1);
  Replica& replica = GetOrGrow(gangs_, pod.gang);
  UpdateCounters(replica, -1);
  UpdateReplica(id, +1, replica);
  if (const Gang& gang = workloads_->gang(pod.gang); gang.serving) {
    // A gang with no declared size needs its maximum healthy pod count so far.
    replica.needs_all_pods = true;
    replica.size =
        gang.size > 0 ? gang.size : std::max(replica.size, replica.healthy);
  }
  UpdateCounters(replica, +1);
}

void BudgetTracker::RemoveFromCounters(PodId id) {
  const GangId gang = workloads_->pod(id).gang;
  if (gang == kNone) return UpdateCounters(GetReplica(id), -1);
  Replica& replica = gangs_[gang];
  UpdateCounters(replica, -1);
  UpdateReplica(id, -1, replica);
  UpdateCounters(replica, +1);
  if (replica.pods == 0) replica = {};
}

void BudgetTracker::RecountPod(PodId id) {
  RemoveFromCounters(id);
  AddToCounters(id);
}

void BudgetTracker::UpdateReplica(PodId id, int sign, Replica& replica) const {
  const PodClassification& pod = workloads_->pod(id);
  const Coverage& coverage = GetCoverage(id);
  replica.pods += sign;
  replica.healthy += pod.healthy ? sign : 0;
  replica.stopped += pods_[id].stopped ? sign : 0;
  replica.held += pods_[id].held ? sign : 0;
  replica.covered += coverage.covered ? sign : 0;
  for (const BudgetId budget : coverage.budgets) {
    auto membership =
        std::ranges::find(replica.memberships, budget, &Membership::budget);
    if (membership == replica.memberships.end()) {
      membership =
          &replica.memberships.emplace_back(Membership{.budget = budget});
    }
    membership->live += pod.live() ? sign : 0;
    membership->healthy += pod.healthy ? sign : 0;
    if ((membership->pods += sign) == 0) replica.memberships.erase(membership);
  }
}

int BudgetTracker::ComputeWeight(const Replica& replica,
                                 const Membership& membership) const {
  const bool is_complete =
      replica.healthy >= std::max(replica.pods, replica.size);
  if (replica.stopped > 0 || (replica.needs_all_pods && !is_complete)) return 0;
  switch (budgets_[membership.budget].kind) {
    case v1::Budget::PDB:
      return membership.healthy;
    case v1::Budget::DEFAULT:
      return is_complete && replica.covered == 0 ? 1 : 0;
    default:
      return is_complete ? 1 : 0;
  }
}

void BudgetTracker::UpdateCounters(const Replica& replica, int multiplier) {
  for (const Membership& membership : replica.memberships) {
    BudgetState& state = MarkDirty(membership.budget);
    // A stopped gang is re-created only after all its pods are deleted.
    const bool is_restarting = replica.needs_all_pods && replica.stopped > 0;
    const int present = membership.live > 0 || is_restarting ? multiplier : 0;
    if (state.kind == v1::Budget::DEFAULT && replica.covered > 0) {
      state.exempt += present;
      assert(state.exempt >= 0);
      continue;
    }
    const int weight = multiplier * ComputeWeight(replica, membership);
    RaiseMaxMemberCount(state, state.member_count + present);
    state.member_count += present;
    state.healthy += multiplier * membership.healthy;
    state.serving += weight;
    state.up += replica.held == 0 ? weight : 0;
    assert(AreCountersConsistent(state));
  }
}

void BudgetTracker::UpdateNodeCounters(NodeId id) {
  NodeEntry& entry = GetOrGrow(nodes_, id);
  auto& budgets = GetOrGrow(budgets_by_node_, id);
  const bool present = fleet_.nodes().Contains(id);
  const auto update_counters = [&](int sign) {
    for (const BudgetId budget : budgets) {
      MarkDirty(budget).member_count += sign;
      budgets_[budget].up += entry.up ? sign : 0;
      assert(AreCountersConsistent(budgets_[budget]));
    }
  };
  update_counters(-1);
  entry.down = !present || fleet_.node(id).down();
  entry.up = !entry.down && !entry.held;
  // A held node that was removed from the fleet stays in its budgets.
  if (present || !entry.held) budgets.clear();
  if (present) {
    const Node& node = fleet_.node(id);
    const v1::Policy& policy = rules_.policy();
    entry.has_pod_data |= fleet_.HasPodData(id);
    for (int cap = 0; cap < policy.caps_size(); ++cap) {
      const std::optional<std::string> group = rules_.FindCapGroup(cap, node);
      if (!group) continue;
      budgets.push_back(InternBudget(
          absl::StrCat(FormatRuleName("cap", cap, policy.caps_size()), " on ",
                       *group),
          v1::Budget::CAP, cap));
    }
    if (policy.batch_size() > 0 && batch_pools_.contains(node.hardware.pool)) {
      budgets.push_back(
          InternBudget("batch size", v1::Budget::BATCH_SIZE, kNone));
    }
    if (policy.unknown_batch_size() > 0 && !entry.has_pod_data &&
        rules_.GetStrategy(node.hardware.pool) != v1::PARALLEL) {
      budgets.push_back(InternBudget("limit on nodes with no pod data",
                                     v1::Budget::UNKNOWN_NODES, kNone));
    }
  }
  update_counters(+1);
}

void BudgetTracker::UpdateNode(NodeId id) {
  UpdateNodeCounters(id);
  for (const PodId pod : fleet_.PodsOn(id)) RecountPod(pod);
}

void BudgetTracker::IncludePoolInBatchSize(NodeId node) {
  if (rules_.policy().batch_size() == 0) return;
  const std::string& pool = fleet_.node(node).hardware.pool;
  if (!batch_pools_.insert(pool).second) return;
  for (const NodeId member : fleet_.NodesInPool(pool))
    UpdateNodeCounters(member);
}

void BudgetTracker::RaiseMaxMemberCount(BudgetState& state, int count) const {
  if (std::exchange(state.hold_epoch, hold_epoch_) != hold_epoch_)
    state.max_member_count = state.member_count;
  state.max_member_count = std::max(state.max_member_count, count);
}

void BudgetTracker::SetMinExpectedCount(BudgetId id, int count) {
  RaiseMaxMemberCount(MarkDirty(id), count);
}

void BudgetTracker::SetHeld(NodeId node, bool held) {
  if (this->held(node) == held) return;
  if (held && !HasHolds()) ++hold_epoch_;
  held_node_count_ += held ? 1 : -1;
  assert(held_node_count_ >= 0);
  GetOrGrow(nodes_, node).held = held;
  UpdateNode(node);
}

void BudgetTracker::AddInFlight(int sign) {
  if (sign > 0 && !HasHolds()) ++hold_epoch_;
  in_flight_count_ += sign;
  assert(in_flight_count_ >= 0);
}

void BudgetTracker::SetStopped(PodId pod, bool stopped) {
  if (stopped) {
    marked_stopped_[pod] = fleet_.pod(pod).uid;
  } else {
    marked_stopped_.erase(pod);
  }
  RecountPod(pod);
}

bool BudgetTracker::UpdatePdb(const Pdb& pdb) {
  if (const auto id = Find(FormatPdbBudgetName(pdb))) MarkDirty(*id);
  return workloads_->UpdatePdb(pdb);
}

void BudgetTracker::UpdateController(const Controller& owner) {
  const std::string name = absl::StrCat(owner.kind, " ", QualifyName(owner));
  if (const auto id = Find(FormatDefaultBudgetName(name))) MarkDirty(*id);
  if (!owner.replicas) return;
  // Ordinals at or above `replicas` are not re-created.
  for (auto next = pending_replacements_.lower_bound({name, *owner.replicas});
       next != pending_replacements_.end() && next->first.first == name;
       next = pending_replacements_.lower_bound({name, *owner.replicas})) {
    CancelReplacement(name, next->first.second);
  }
}

// A StatefulSet creates the replacement only after the pod is deleted: hours
// later, if OrderedReady blocks it. The expected count must not drop meanwhile.
void BudgetTracker::ExpectReplacement(PodId id, int ordinal) {
  const absl::Span<const BudgetId> budgets = GetPodBudgets(id);
  const auto [entry, added] = pending_replacements_.try_emplace(
      {workloads_->workload(workloads_->pod(id).workload).name, ordinal},
      budgets.begin(), budgets.end());
  if (!added) return;
  for (const BudgetId budget : entry->second) AddSuspended(budget, +1);
}

void BudgetTracker::CancelReplacement(const std::string& workload,
                                      int ordinal) {
  const auto entry = pending_replacements_.extract({workload, ordinal});
  if (!entry) return;
  for (const BudgetId budget : entry.mapped()) AddSuspended(budget, -1);
}

BudgetState& BudgetTracker::MarkDirty(BudgetId id) {
  if (!std::exchange(budgets_[id].is_dirty, true)) dirty_budgets_.push_back(id);
  return budgets_[id];
}

std::vector<BudgetId> BudgetTracker::TakeDirtyBudgets() {
  for (const BudgetId id : dirty_budgets_) budgets_[id].is_dirty = false;
  return std::exchange(dirty_budgets_, {});
}

void BudgetTracker::ExpectBlockedOrdinals() {
  const Workloads& workloads = *workloads_;
  bool has_unready_pods = false;
  for (WorkloadId id(0); id < workloads.workload_count(); ++id)
    has_unready_pods |= !workloads.workload(id).unready_pods.empty();
  if (!has_unready_pods) return;
  absl::flat_hash_map<WorkloadId, absl::btree_set<int>> ordinals_by_set;
  for (const PodId id : fleet_.pods()) {
    const PodClassification& pod = workloads.pod(id);
    if (pod.live() && workloads.IsOrdered(id) &&
        !workloads.workload(pod.workload).unready_pods.empty()) {
      ordinals_by_set[pod.workload].insert(ParseOrdinal(fleet_.pod(id)));
    }
  }
  for (const auto& [set, ordinals] : ordinals_by_set) {
    const PodId sibling =
        std::ranges::min(workloads.workload(set).unready_pods);
    const int replica_count = workloads.GetDesiredReplicas(set).value_or(0);
    for (int ordinal = *ordinals.begin(); ordinal < replica_count; ++ordinal) {
      if (!ordinals.contains(ordinal)) ExpectReplacement(sibling, ordinal);
    }
  }
}

bool BudgetTracker::IsReplacementExpected(PodId id) const {
  const PodClassification& pod = workloads_->pod(id);
  return pod.has_ordinal && pending_replacements_.contains(
                                {workloads_->workload(pod.workload).name,
                                 ParseOrdinal(fleet_.pod(id))});
}

void BudgetTracker::RemovePod(PodId id, bool is_deleted) {
  // Only between updates is no replica counted as both member and suspended.
  for (const BudgetId budget : GetPodBudgets(id)) {
    BudgetState& state = budgets_[budget];
    RaiseMaxMemberCount(state, state.member_count + state.suspended);
  }
  if (const PodClassification& pod = workloads_->pod(id);
      pod.has_ordinal && pod.live()) {
    // GKE evicts from nodes that it has cordoned, and that no unit holds.
    const std::optional<NodeId> node = fleet_.NodeOf(id);
    if (pods_[id].held || IsMarkedStopped(id) ||
        (node && fleet_.node(*node).cordoned))
      ExpectReplacement(id, ParseOrdinal(fleet_.pod(id)));
  }
  if (is_deleted) marked_stopped_.erase(id);
  RemoveFromCounters(id);
  workloads_->RemovePod(id);
}

void BudgetTracker::AddPod(PodId id) {
  workloads_->AddPod(id);
  UpdateCoverage(id);
  AddToCounters(id);
  if (const PodClassification& pod = workloads_->pod(id);
      pod.has_ordinal && pod.live() && !pending_replacements_.empty()) {
    CancelReplacement(workloads_->workload(pod.workload).name,
                      ParseOrdinal(fleet_.pod(id)));
  }
  const std::optional<NodeId> node = fleet_.NodeOf(id);
  if (node && !nodes_[*node].has_pod_data) UpdateNodeCounters(*node);
  RefreshPartialDumpState();
}

void BudgetTracker::RefreshPartialDumpState() {
  const bool is_partial = fleet_.IsPartialDump();
  if (std::exchange(is_partial_dump_, is_partial) == is_partial) return;
  for (const NodeId id : fleet_.nodes().ids()) UpdateNodeCounters(id);
}

}  // namespace hostwave
