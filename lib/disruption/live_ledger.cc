#include "disruption/live_ledger.h"

#include <algorithm>
#include <concepts>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"
#include "budget/budget_tracker.h"
#include "budget/worst_case.h"
#include "disruption/exchange.h"
#include "disruption/refusals.h"
#include "disruption/relocation.h"
#include "workload/gang_grouping.h"

namespace hostwave {
namespace {

template <typename... Handlers>
struct Overloaded : Handlers... {
  using Handlers::operator()...;
};

// The kinds of Change that alter no pod's classification.
template <typename T>
concept ClassificationNeutral =
    std::same_as<T, Event> || std::same_as<T, Cluster> ||
    std::same_as<T, NodePool> || std::same_as<T, Reservation> ||
    std::same_as<T, Instance> || std::same_as<T, ClusterFacts> ||
    std::same_as<T, ResourceSlice>;

std::vector<LiveLedger::BudgetUsage> ToUsages(const BudgetTracker& tracker,
                                              const Demand& demand) {
  std::vector<LiveLedger::BudgetUsage> usages;
  for (const auto [id, amount] : demand) {
    usages.push_back({tracker[id].name, amount, tracker.GetAllowance(id),
                      tracker[id].counts_nodes()});
  }
  std::ranges::sort(usages, {}, &LiveLedger::BudgetUsage::budget);
  return usages;
}

}  // namespace

LiveLedger::LiveLedger(Fleet fleet, Rules rules)
    : fleet_(std::move(fleet)), rules_(std::move(rules)) {
  for (const NodeId node : fleet_.nodes().ids()) stale_nodes_.insert(node);
  for (const PodId pod : fleet_.pods()) IndexPod(pod);
}

BudgetTracker& LiveLedger::RefreshTracker() const {
  if (std::exchange(is_tracker_stale_, false)) tracker_.Rebuild();
  return tracker_;
}

void LiveLedger::IndexPod(PodId id) {
  const Pod& pod = fleet_.pod(id);
  const std::optional<NodeId> node = fleet_.NodeOf(id);
  if (node) stale_nodes_.insert(*node);
  if (pod.terminating) terminating_pods_.insert(id);
  if (tracker_.workloads().pod(id).live() &&
      (pod.node.empty() || (node && held(*node)))) {
    pods_awaiting_placement_.insert(id);
  } else {
    pods_awaiting_placement_.erase(id);
  }
}

absl::Status LiveLedger::ApplyPod(const std::string& ns,
                                  const std::string& name, Change& change) {
  if (const std::optional<PodId> old = fleet_.FindPod(ns, name)) {
    if (const auto node = fleet_.NodeOf(*old)) stale_nodes_.insert(*node);
    pods_awaiting_placement_.erase(*old);
    terminating_pods_.erase(*old);
    tracker_.RemovePod(*old,
                       /*is_deleted=*/std::holds_alternative<Removal>(change));
  }
  HOSTWAVE_RETURN_IF_ERROR(fleet_.Apply(std::move(change)));
  if (const std::optional<PodId> pod = fleet_.FindPod(ns, name)) {
    tracker_.AddPod(*pod);
    is_tracker_stale_ |= tracker_.workloads().peers().is_stale();
    IndexPod(*pod);
  }
  return absl::OkStatus();
}

absl::Status LiveLedger::ApplyNode(const std::string& name, Change& change) {
  std::optional<NodeId> node = fleet_.FindNode(name);
  HOSTWAVE_RETURN_IF_ERROR(fleet_.Apply(std::move(change)));
  if (!node) node = fleet_.FindNode(name);
  if (!node) return absl::OkStatus();
  tracker_.UpdateNode(*node);
  stale_nodes_.insert(*node);
  return absl::OkStatus();
}

absl::Status LiveLedger::ApplyOther(bool reclassifies_pods, Change& change) {
  is_tracker_stale_ |= reclassifies_pods;
  HOSTWAVE_RETURN_IF_ERROR(fleet_.Apply(std::move(change)));
  tracker_.RefreshPartialDumpState();
  return absl::OkStatus();
}

absl::Status LiveLedger::Apply(Change change) {
  // auto(...) copies a name, which must outlive the move from `change`.
  const Overloaded handlers = {
      [&](const Pod& pod) {
        return ApplyPod(auto(pod.ns), auto(pod.name), change);
      },
      [&](const Node& node) { return ApplyNode(auto(node.name), change); },
      [&](const Pdb& pdb) {
        const bool needs_rebuild = !tracker_.UpdatePdb(pdb);
        return ApplyOther(needs_rebuild, change);
      },
      [&](const Volume& volume) {
        const auto* old = fleet_.FindVolume(volume.claim_ns, volume.claim_name);
        return ApplyOther(volume.local != (old && old->local), change);
      },
      [&](const Controller& owner) {
        tracker_.UpdateController(owner);
        // Pods that arrived first were classified with `owner` as top owner.
        const bool changes_top_owner =
            !owner.controller.kind.empty() &&
            !fleet_.FindController(owner.kind, owner.ns, owner.name) &&
            tracker_.workloads().FindWorkload(
                absl::StrCat(owner.kind, " ", QualifyName(owner)));
        return ApplyOther(changes_top_owner, change);
      },
      [&](const Removal& removal) {
        const auto [kind, ns, name] = removal;
        if (kind == "Pod") return ApplyPod(ns, name, change);
        if (kind == "Node") return ApplyNode(name, change);
        return ApplyOther(kind == "PodDisruptionBudget", change);
      },
      [&](const ClassificationNeutral auto&) {
        return ApplyOther(false, change);
      }};
  return std::visit(handlers, std::as_const(change));
}

std::optional<std::vector<PodMove>> LiveLedger::FindMoves(
    absl::Span<const NodeId> nodes, Demand demand, MoveScope allowed,
    absl::Span<const NodeId> excluded_nodes) {
  using enum PlacementCertainty;
  const auto allowance = [&](BudgetId id) { return tracker_.GetAllowance(id); };
  // A move needs an allowance of 1, and reduces no demand on a node budget.
  for (const auto [id, amount] : demand) {
    if (amount > allowance(id) &&
        (allowance(id) < 1 || tracker_[id].counts_nodes()))
      return std::nullopt;
  }
  for (const NodeId node : stale_nodes_) {
    all_capacity_.Set(node, held(node) ? std::nullopt
                                       : ComputeFreeCapacity(tracker_, node, {},
                                                             kBestEffort));
    completed_capacity_.Set(node, held(node) || waiting_nodes_.Contains(node)
                                      ? std::nullopt
                                      : ComputeFreeCapacity(tracker_, node));
  }
  CapacityIndex& capacity =
      allowed == MoveScope::kAny ? all_capacity_ : completed_capacity_;
  stale_nodes_ = {nodes.begin(), nodes.end()};
  stale_nodes_.insert(excluded_nodes.begin(), excluded_nodes.end());
  for (const NodeId node : stale_nodes_) capacity.Set(node, std::nullopt);

  std::vector<PodId> competing_pods(std::from_range, pods_awaiting_placement_);
  SortPods(fleet_, competing_pods);
  std::vector<PodMove> allocations;
  for (const PodId pod : competing_pods) {
    if (const auto to = capacity.Allocate(fleet_.pod(pod)))
      allocations.push_back({pod, *to});
  }
  auto moves = PlanRelocations(
      tracker_, nodes, /*exempt_pods=*/{}, allowance, /*slack=*/allowance,
      capacity, demand, allowed == MoveScope::kAny ? kBestEffort : kGuaranteed);
  capacity.Release(allocations);
  if (moves) capacity.Release(*moves);
  return moves;
}

bool LiveLedger::MayStop(PodId pod, const std::string& name) const {
  Demand reserved;
  for (const std::string& other : reserving_operations_) {
    if (other != name) Append(reserved, reservations_.at(other));
  }
  NormalizeDemand(reserved);
  return budgets().MayStop(pod, reserved);
}

bool LiveLedger::FitsAllowance(PodId pod) const {
  return !FindExcess(budgets(), budgets().ComputeDemand(pod));
}

bool LiveLedger::HaveCommonBudget(PodId a, PodId b) const {
  return std::ranges::any_of(budgets().GetPodBudgets(a), [&](BudgetId id) {
    return std::ranges::contains(budgets().GetPodBudgets(b), id);
  });
}

std::vector<std::string> LiveLedger::TakeRecoveredBudgets() {
  BudgetTracker& tracker = RefreshTracker();
  std::vector<std::string> names;
  for (const BudgetId id : tracker.TakeDirtyBudgets()) {
    if (tracker.GetAllowance(id) >= 0 || tracker[id].member_count == 0)
      names.push_back(tracker[id].name);
  }
  std::ranges::sort(names);
  return names;
}

void LiveLedger::SetWaiting(NodeId node, bool waiting) {
  if (waiting) {
    waiting_nodes_.Insert(node);
    if (fleet_.nodes().Contains(node)) tracker_.IncludePoolInBatchSize(node);
  } else {
    waiting_nodes_.Erase(node);
  }
  stale_nodes_.insert(node);
}

v1::Admission LiveLedger::Check(absl::Span<const NodeId> nodes,
                                MoveScope allowed,
                                absl::Span<const NodeId> excluded_nodes) {
  BudgetTracker& tracker = RefreshTracker();
  v1::Admission admission;
  for (const NodeId node : nodes) {
    admission.add_nodes(fleet_.node(node).name);
    tracker.IncludePoolInBatchSize(node);
  }
  if (auto blocker = FindFirstBlocker(tracker, nodes)) {
    *admission.mutable_refusal() = *std::move(blocker);
    return admission;
  }
  const Demand demand = tracker.ComputeDemand(nodes);
  if (const std::optional<BudgetDemand> excess = FindExcess(tracker, demand)) {
    const auto moves = FindMoves(nodes, demand, allowed, excluded_nodes);
    if (!moves) {
      *admission.mutable_refusal() =
          RefuseBudgetDemand(tracker, nodes, *excess);
      return admission;
    }
    for (const PodMove& move : *moves)
      *admission.add_moves() = ToProto(fleet_, move);
  }
  admission.set_admitted(true);
  return admission;
}

std::optional<Exchange> LiveLedger::FindExchange(
    const OverBudgetNodeSet& source) const {
  std::vector<PodId> unscheduled(std::from_range, pods_awaiting_placement_);
  std::erase_if(unscheduled,
                [&](PodId pod) { return !fleet_.pod(pod).node.empty(); });
  SortPods(fleet_, unscheduled);
  return hostwave::FindExchange(budgets(), source, unscheduled);
}

LiveLedger::FloorCounts LiveLedger::CountFloorReplicas(
    absl::Span<const PodId> pods) const {
  const BudgetTracker& tracker = budgets();
  FloorCounts replica_counts;
  absl::flat_hash_set<std::pair<GangId, BudgetId>> gangs;
  for (const PodId id : pods) {
    const PodClassification& pod = tracker.workloads().pod(id);
    for (const BudgetId budget : tracker.GetPodBudgets(id)) {
      if (pod.live() && tracker[budget].kind == v1::Budget::FLOOR &&
          (pod.gang == kNone || gangs.emplace(pod.gang, budget).second)) {
        ++replica_counts[tracker[budget].name];
      }
    }
  }
  return replica_counts;
}

void LiveLedger::AddSuspended(const FloorCounts& replica_counts, int sign) {
  BudgetTracker& tracker = RefreshTracker();
  for (const auto& [budget, replicas] : replica_counts)
    tracker.AddSuspended(tracker.FindOrAddFloor(budget), sign * replicas);
}

void LiveLedger::SetMinExpectedCount(const std::string& budget, int replicas) {
  BudgetTracker& tracker = RefreshTracker();
  if (const auto id = tracker.Find(budget))
    tracker.SetMinExpectedCount(*id, replicas);
}

void LiveLedger::ExpectReplacements() {
  BudgetTracker& tracker = RefreshTracker();
  const Workloads& workloads = tracker.workloads();
  absl::flat_hash_map<BudgetId, int> replacement_counts;
  absl::flat_hash_set<GangId> gangs;
  for (const PodId id : terminating_pods_) {
    const PodClassification& pod = workloads.pod(id);
    if (fleet_.pod(id).controller.kind == "ReplicaSet" ||
        pod.workload == kNone || tracker.IsReplacementExpected(id))
      continue;
    // A multi-node replica counts once, and still does while any pod is live.
    if (pod.gang != kNone &&
        (!gangs.insert(pod.gang).second ||
         std::ranges::any_of(workloads.gang(pod.gang).pods, [&](PodId member) {
           return workloads.pod(member).live();
         }))) {
      continue;
    }
    for (const BudgetId budget : tracker.GetPodBudgets(id)) {
      tracker.SetMinExpectedCount(budget, tracker[budget].member_count +
                                              tracker[budget].suspended +
                                              ++replacement_counts[budget]);
    }
  }
}

void LiveLedger::WidenDefaultBudgets() {
  BudgetTracker& tracker = RefreshTracker();
  Demand widenings;
  for (const std::vector<NodeId>& unit :
       FindHardwareUnits(fleet_, rules_, fleet_.nodes().ids())) {
    const Demand demand = tracker.ComputeDemand(unit);
    const Demand unit_widenings = tracker.FindWidenings(demand);
    if (!unit_widenings.empty() &&
        !FindMoves(unit, demand, MoveScope::kAny, {}))
      Append(widenings, unit_widenings);
  }
  for (const auto [budget, limit] : widenings) tracker.Widen(budget, limit);
}

std::vector<LiveLedger::BudgetUsage> LiveLedger::ComputeUsage(
    absl::Span<const NodeId> nodes) {
  for (const NodeId node : nodes) tracker_.IncludePoolInBatchSize(node);
  return ToUsages(budgets(), budgets().ComputeDemand(nodes));
}

std::vector<LiveLedger::BudgetUsage> LiveLedger::ComputePodUsage(
    PodId pod) const {
  return ToUsages(budgets(), budgets().ComputeDemand(pod));
}

std::vector<LiveLedger::BudgetUsage> LiveLedger::ComputeWorstCaseUsage(
    absl::Span<const NodeId> pool, int count) {
  for (const NodeId node : pool) tracker_.IncludePoolInBatchSize(node);
  return ToUsages(budgets(), WorstCase(budgets(), pool).ComputeDemand(count));
}

void LiveLedger::Reserve(const std::string& name,
                         std::vector<BudgetUsage> usages) {
  BudgetTracker& tracker = RefreshTracker();
  Demand& reserved = reservations_[name];
  for (const auto [id, amount] : reserved) tracker.Reserve(id, -amount);
  reserved.clear();
  for (const BudgetUsage& usage : usages) {
    const std::optional<BudgetId> id = tracker.Find(usage.budget);
    if (!id) continue;
    tracker.Reserve(*id, usage.demand);
    reserved.push_back({*id, usage.demand});
  }
  if (reserved.empty()) {
    reservations_.erase(name);
    reserving_operations_.erase(name);
  } else if (in_flight_operations_.contains(name)) {
    reserving_operations_.insert(name);
  }
}

void LiveLedger::SetInFlight(const std::string& name, bool is_in_flight) {
  if (is_in_flight ? in_flight_operations_.insert(name).second
                   : in_flight_operations_.erase(name) > 0) {
    tracker_.AddInFlight(is_in_flight ? +1 : -1);
  }
}

void LiveLedger::SetHeld(absl::Span<const NodeId> nodes, bool held) {
  for (const NodeId node : nodes) {
    if (fleet_.nodes().Contains(node)) tracker_.IncludePoolInBatchSize(node);
    tracker_.SetHeld(node, held);
    stale_nodes_.insert(node);
    for (const PodId pod : fleet_.PodsOn(node)) IndexPod(pod);
  }
}

std::vector<PodId> LiveLedger::ListUnreadyPods(
    const std::string& budget) const {
  const BudgetTracker& tracker = budgets();
  const BudgetId id = tracker.Find(budget).value_or(kNone);
  std::vector<PodId> pods;
  for (const PodId pod : fleet_.pods()) {
    if (!tracker.workloads().pod(pod).healthy && !fleet_.pod(pod).finished() &&
        std::ranges::contains(tracker.GetPodBudgets(pod), id)) {
      pods.push_back(pod);
    }
  }
  SortPods(fleet_, pods);
  return pods;
}

std::vector<v1::Budget> LiveLedger::DescribeBudgets() const {
  std::vector<v1::Budget> result;
  for (BudgetId id = 0; id < budgets().size(); ++id) {
    if (tracker_[id].member_count > 0) result.push_back(tracker_.Describe(id));
  }
  std::ranges::sort(result, {}, &v1::Budget::name);
  return result;
}

}  // namespace hostwave
