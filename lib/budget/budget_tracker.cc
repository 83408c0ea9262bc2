// BudgetTracker's queries. Its updates are in budget_updates.cc.

#include "budget/budget_tracker.h"

#include <algorithm>
#include <cstdint>
#include <optional>

namespace hostwave {
namespace {

int FloorPercent(int total, int percent) {
  return static_cast<int>(int64_t{total} * percent / 100);
}

}  // namespace

v1::PodInfo::Kind ToProto(PodKind kind) {
  switch (kind) {
    case PodKind::kIgnored:
      return v1::PodInfo::IGNORED;
    case PodKind::kBatch:
      return v1::PodInfo::BATCH;
    case PodKind::kServing:
      return v1::PodInfo::SERVING;
    case PodKind::kFragile:
      break;
  }
  return v1::PodInfo::FRAGILE;
}

std::optional<BudgetId> BudgetTracker::Find(absl::string_view name) const {
  const auto found = ids_.find(name);
  if (found == ids_.end()) return std::nullopt;
  return found->second;
}

v1::Budget BudgetTracker::Describe(BudgetId id) const {
  v1::Budget budget;
  budget.set_name(budgets_[id].name);
  budget.set_kind(budgets_[id].kind);
  budget.set_allowance(GetAllowance(id));
  budget.set_available(budgets_[id].up);
  if (budgets_[id].kind == v1::Budget::DEFAULT) {
    budget.set_limit(GetLimit(id));
    budget.set_widened(GetLimit(id) > std::max(1, GetExpectedCount(id) / 4));
  }
  return budget;
}

int BudgetTracker::GetExpectedCount(BudgetId id) const {
  const BudgetState& state = budgets_[id];
  if (state.counts_nodes()) return state.member_count;
  if (state.source == kNone) return 0;
  if (state.kind == v1::Budget::PDB) {
    return workloads_->GetPdbState(state.pdb()).full_count;
  }
  if (state.kind == v1::Budget::DEFAULT && !state.is_application) {
    if (const auto desired =
            workloads_->GetDesiredReplicas(WorkloadId(state.source))) {
      return std::max(0, *desired - state.exempt);
    }
  }
  const bool is_current_epoch = HasHolds() && state.hold_epoch == hold_epoch_;
  return std::max(is_current_epoch ? state.max_member_count : 0,
                  state.member_count + state.suspended);
}

int BudgetTracker::GetLimit(BudgetId id) const {
  const BudgetState& state = budgets_[id];
  const v1::Policy& policy = rules_.policy();
  const int expected = GetExpectedCount(id);
  switch (state.kind) {
    case v1::Budget::PDB: {
      if (expected == 0) return 0;
      const PdbState pdb = workloads_->GetPdbState(state.pdb());
      return pdb.failed ? 0 : expected - pdb.desired;
    }
    case v1::Budget::FLOOR: {
      if (expected == 0) return 0;
      const v1::Floor& floor = policy.floors(state.source);
      return floor.keep() > 0
                 ? expected - floor.keep()
                 : FloorPercent(expected, 100 - floor.keep_percent());
    }
    case v1::Budget::DEFAULT:
      return std::max({1, expected / 4, state.widened_limit});
    case v1::Budget::CAP: {
      const v1::Cap& cap = policy.caps(state.source);
      return std::max(
          {1, cap.max_nodes(), FloorPercent(expected, cap.max_percent())});
    }
    case v1::Budget::BATCH_SIZE:
      return policy.batch_size();
    default:
      return policy.unknown_batch_size();
  }
}

int BudgetTracker::GetAllowance(BudgetId id) const {
  const BudgetState& state = budgets_[id];
  if (state.kind == v1::Budget::PDB && state.source != kNone) {
    // Kubernetes still counts held and stopped pods as healthy.
    return workloads_->GetPdbState(state.pdb()).allowed -
           (state.healthy - state.up) - state.reserved;
  }
  return GetLimit(id) - (GetExpectedCount(id) - state.up) - state.reserved;
}

bool BudgetTracker::held(NodeId node) const {
  return static_cast<size_t>(node) < nodes_.size() && nodes_[node].held;
}

void BudgetTracker::AddDemand(PodId id, Demand& demand) const {
  const PodClassification& pod = workloads_->pod(id);
  if (pod.gang != kNone) {
    const Replica& gang = gangs_[pod.gang];
    if (gang.held > 0) return;
    for (const Membership& membership : gang.memberships) {
      demand.push_back({membership.budget, ComputeWeight(gang, membership)});
    }
  } else if (pod.healthy && pods_[id].in_service()) {
    for (const BudgetId budget : GetPodBudgets(id))
      demand.push_back({budget, 1});
  }
}

Demand BudgetTracker::ComputeDemand(absl::Span<const NodeId> nodes,
                                    const PodSet& exempt_pods) const {
  Demand demand;
  absl::flat_hash_set<GangId> gangs;
  for (const NodeId node : nodes) {
    if (nodes_[node].up) {
      for (const BudgetId id : budgets_by_node_[node])
        demand.push_back({id, 1});
    }
    for (const PodId id : fleet_.PodsOn(node)) {
      const PodClassification& pod = workloads_->pod(id);
      if (pod.live() && !exempt_pods.contains(id) &&
          (pod.gang == kNone || gangs.insert(pod.gang).second)) {
        AddDemand(id, demand);
      }
    }
  }
  NormalizeDemand(demand);
  return demand;
}

Demand BudgetTracker::ComputeDemand(PodId pod) const {
  Demand demand;
  if (workloads_->pod(pod).live()) AddDemand(pod, demand);
  NormalizeDemand(demand);
  return demand;
}

absl::Span<const BudgetId> BudgetTracker::GetPodBudgets(PodId id) const {
  const PodClassification& pod = workloads_->pod(id);
  const Coverage& coverage = GetCoverage(id);
  const bool covered =
      pod.gang == kNone ? coverage.covered : gangs_[pod.gang].covered > 0;
  absl::Span<const BudgetId> budgets = coverage.budgets;
  if (covered) budgets.remove_suffix(coverage.default_count);
  return budgets;
}

bool BudgetTracker::MayStop(PodId pod, const Demand& reserved) const {
  if (!workloads_->pod(pod).live()) return true;
  const Replica replica = GetReplica(pod);
  return std::ranges::all_of(replica.memberships, [&](const auto& membership) {
    const BudgetState& state = budgets_[membership.budget];
    const int weight = ComputeWeight(replica, membership);
    const int held = state.serving - state.up;
    return weight == 0 || weight <= GetAllowance(membership.budget) +
                                        state.reserved + held -
                                        GetAmount(reserved, membership.budget);
  });
}

Demand BudgetTracker::FindWidenings(const Demand& demand) const {
  Demand widenings;
  for (const auto [id, amount] : demand) {
    if (budgets_[id].kind != v1::Budget::DEFAULT || amount <= GetAllowance(id))
      continue;
    if (GetAllowance(id) < GetLimit(id)) return {};
    widenings.push_back({id, amount});
  }
  return widenings;
}

}  // namespace hostwave
