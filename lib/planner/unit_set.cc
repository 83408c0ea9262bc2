#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "disruption/refusals.h"
#include "planner/stages.h"
#include "planner/upgrades.h"
#include "selector/match.h"
#include "workload/hardware_units.h"

namespace hostwave {
namespace {

// Plans a move to a node that stays up for each pod that requests no
// accelerator.
void PlaceMovablePods(const PlanningInput& input, UnitSet& unit_set) {
  const Fleet& fleet = input.fleet;
  const BudgetTracker& budgets = input.budgets;
  NodeSet disrupted = unit_set.CollectDisruptedNodes();
  // A per-node upgrade also drains a hardware unit's members in other pools.
  if (input.policy.per_node_upgrade()) {
    for (const auto& unit : FindHardwareUnits(
             fleet, input.rules, CollectNodes(unit_set.upgrades).ids()))
      InsertNodes(disrupted, unit);
  }
  for (const NodeId node : (fleet.nodes() - disrupted).ids()) {
    unit_set.capacity.Set(node, ComputeFreeCapacity(budgets, node));
  }

  // A move needs its budgets free at any time. So a pod is movable only if no
  // wave has demand on any of them.
  std::vector<bool> has_demand(budgets.size());
  const auto mark_budgets = [&](PodId pod) {
    for (const BudgetId budget : budgets.GetPodBudgets(pod))
      has_demand[budget] = true;
  };
  const auto is_immovable = [&](PodId pod) {
    return std::ranges::any_of(
        budgets.GetPodBudgets(pod), [&](BudgetId budget) {
          return has_demand[budget] || budgets.GetAllowance(budget) < 1;
        });
  };
  std::vector<PodId> candidates;
  for (const PodId pod : fleet.pods()) {
    const PodClassification& classification = input.workloads.pod(pod);
    if (classification.kind == PodKind::kIgnored) continue;
    const std::optional<NodeId> node = fleet.NodeOf(pod);
    if (!node || !disrupted.Contains(*node)) continue;
    if (!classification.requests_accelerator && CanMove(budgets, pod)) {
      candidates.push_back(pod);
    } else if (!classification.terminating) {
      mark_budgets(pod);
    }
  }
  SortPods(fleet, candidates);
  std::vector<PodMove> moves;
  for (const PodId pod : candidates) {
    const std::optional<NodeId> to =
        is_immovable(pod) ? std::nullopt
                          : unit_set.capacity.Allocate(fleet.pod(pod));
    to ? moves.push_back({pod, *to}) : mark_budgets(pod);
  }
  while (std::erase_if(moves, [&](const PodMove& move) {
    if (!is_immovable(move.pod)) return false;
    mark_budgets(move.pod);
    unit_set.capacity.Release({move});
    return true;
  })) {
  }
  unit_set.exemptions.AddMoves(moves);
}

std::optional<v1::Refusal> FindNodeBlocker(const PlanningInput& input,
                                           const Unit& unit, NodeId id) {
  const Fleet& fleet = input.fleet;
  const Node& node = fleet.node(id);
  if (input.rules.IsSkipped(node)) {
    return CreateRefusal(
        fleet, unit.nodes, v1::SKIPPED_MEMBER,
        absl::StrCat("the policy skips node ", node.name, ", and ",
                     DescribeHardwareUnit(fleet, input.rules, id),
                     " is maintained only as one unit"),
        "stop skipping it, or skip them all");
  }
  const Reservation* reservation = fleet.ReservationOf(node);
  if (node.faulty && reservation != nullptr && reservation->all_capacity) {
    return CreateRefusal(
        fleet, unit.nodes, v1::FAULTY_HOST,
        absl::StrCat("the host of node ", node.name,
                     " is faulty, and in all-capacity mode it would "
                     "be unavailable for the days that its repair takes"),
        "report the host as faulty and replace the node, then plan again");
  }
  if (unit.is_fixed && unit.last_due == absl::InfiniteFuture()) {
    return CreateRefusal(
        fleet, unit.nodes, v1::NO_WINDOW,
        absl::StrCat("the event of ", FormatNodes(fleet, unit.nodes),
                     " cannot be rescheduled, and has no time yet"),
        "plan again once Google has set its time");
  }
  const Reservation::SubBlock* sub_block =
      IsGrouped(fleet, node) ? FindSubBlock(fleet, node) : nullptr;
  if (sub_block == nullptr || unit.is_fixed) return std::nullopt;
  const int foreign_vm_count =
      sub_block->hosts_in_use -
      static_cast<int>(fleet.NodesInSubBlock(sub_block->id).size());
  if (foreign_vm_count <= 0) return std::nullopt;
  return CreateRefusal(
      fleet, unit.nodes, v1::FOREIGN_VMS,
      absl::StrCat("sub-block ", sub_block->name, " also holds ",
                   FormatCount(foreign_vm_count, "VM"),
                   " outside this cluster, which its maintenance "
                   "would stop"),
      "stop or move those VMs, or agree a time with their owner");
}

bool MayReturn(const PlanningInput& input, const PodExemptions& exemptions,
               PodId pod) {
  const PodClassification& classification = input.workloads.pod(pod);
  return classification.tolerates_cordon && classification.replica &&
         classification.live() && !exemptions.Contains(pod);
}

// A pod that tolerates the cordon and fits on no node that stays up is certain
// to return to the node that it was evicted from.
std::optional<v1::Refusal> FindReturningPod(const PlanningInput& input,
                                            const Unit& unit,
                                            UnitSet& unit_set) {
  const Fleet& fleet = input.fleet;
  std::vector<PodId> pods(std::from_range, input.PodsOn(unit.nodes));
  SortPods(fleet, pods);
  for (const PodId id : pods) {
    if (!MayReturn(input, unit_set.exemptions, id)) continue;
    const Pod& pod = fleet.pod(id);
    if (const std::optional<NodeId> to = unit_set.capacity.Allocate(pod)) {
      unit_set.capacity.Release({{id, *to}});
      continue;
    }
    return CreateRefusal(
        fleet, unit.nodes, v1::TOLERATES_CORDON,
        absl::StrCat(
            "pod ", QualifyName(pod), " has the toleration ",
            FormatCordonToleration(pod),
            ", which lets its replacement return to the cordoned node, "
            "and no node that stays up has capacity for it"),
        "tolerate only the taints that it needs");
  }
  return std::nullopt;
}

// The nodes with a pod that may block its unit. One pass over all pods in
// memory order is faster than a search of each unit.
NodeSet FindNodesWithPodBlockers(const PlanningInput& input,
                                 const PodExemptions& exemptions,
                                 const NodeSet& disrupted) {
  NodeSet nodes;
  for (const PodId pod : input.fleet.pods()) {
    const std::optional<NodeId> node = input.fleet.NodeOf(pod);
    if (node && disrupted.Contains(*node) &&
        (FindPodBlocker(input.budgets, pod) ||
         MayReturn(input, exemptions, pod))) {
      nodes.Insert(*node);
    }
  }
  return nodes;
}

std::optional<v1::Refusal> FindUnitBlocker(
    const PlanningInput& input, const Unit& unit,
    const NodeSet& nodes_with_pod_blockers, UnitSet& unit_set) {
  bool has_pod_blocker = false;
  for (const NodeId node : unit.nodes) {
    if (auto refusal = FindNodeBlocker(input, unit, node)) return refusal;
    has_pod_blocker |= nodes_with_pod_blockers.Contains(node);
  }
  if (!has_pod_blocker) return std::nullopt;
  return FindFirstBlocker(input.budgets, unit.nodes,
                          unit_set.exemptions.awaited())
      .or_else([&] { return FindReturningPod(input, unit, unit_set); });
}

}  // namespace

void ExemptAwaitedPods(const PlanningInput& input, const Unit& unit,
                       PodExemptions& exemptions) {
  if (unit.is_fixed || !input.workloads.has_awaited_pods()) return;
  const BudgetTracker& budgets = input.budgets;
  // Without a due time or a deadline, no job ever has to be stopped.
  const bool has_no_deadline =
      std::min(unit.due, input.calendar.deadline()) == absl::InfiniteFuture();
  const Demand demand = budgets.ComputeDemand(unit.nodes, exemptions.pods());
  const auto is_exceeded = [&](BudgetId id) {
    return GetAmount(demand, id) > std::max(0, budgets.GetAllowance(id));
  };
  for (const PodId pod : input.PodsOn(unit.nodes)) {
    if (!input.workloads.pod(pod).awaited) continue;
    // An annotation alone does not make a plan depend on the end of a job.
    if (has_no_deadline ||
        (input.policy.when_idle() &&
         (FindPodBlocker(budgets, pod) ||
          std::ranges::any_of(budgets.GetPodBudgets(pod), is_exceeded)))) {
      exemptions.AddAwaited(pod);
    }
  }
}

UnitSet FormUnits(const PlanningInput& input, Scope scope,
                  Diagnostics& diagnostics) {
  UnitSet unit_set = {std::move(scope), CapacityIndex(input.fleet)};
  PodExemptions& exemptions = unit_set.exemptions;
  PlaceMovablePods(input, unit_set);
  AddPerNodeUpgrades(input, unit_set, diagnostics);
  const NodeSet disrupted = unit_set.CollectDisruptedNodes();
  const NodeSet nodes_with_pod_blockers =
      FindNodesWithPodBlockers(input, exemptions, disrupted);
  std::erase_if(unit_set.units, [&](const Unit& unit) {
    ExemptAwaitedPods(input, unit, exemptions);
    const auto refusal =
        FindUnitBlocker(input, unit, nodes_with_pod_blockers, unit_set);
    if (refusal)
      diagnostics.BlockNodes(input, exemptions, unit.nodes, *refusal);
    return refusal.has_value();
  });
  ReserveForCordonedNodes(input, disrupted, unit_set, diagnostics);
  MergeUnitsByGang(input, unit_set);
  for (Unit& unit : unit_set.units) MeasureUnit(input, exemptions, unit);
  ApplyPoolStrategies(input, unit_set, diagnostics);
  return unit_set;
}

}  // namespace hostwave
