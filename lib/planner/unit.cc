#include "planner/unit.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <ranges>
#include <string>
#include <vector>

#include "base/times.h"
#include "base/version.h"
#include "workload/hardware_units.h"

namespace hostwave {

// How long before a fixed event its nodes are drained, excluding grace periods.
constexpr absl::Duration kDrainLead = absl::Minutes(30);

std::vector<PodId> PodExemptions::ListAwaited(
    const PlanningInput& input, absl::Span<const NodeId> nodes) const {
  std::vector<PodId> pods(std::from_range, input.PodsOn(nodes));
  std::erase_if(pods, [&](PodId pod) { return !IsAwaited(pod); });
  SortPods(input.fleet, pods);
  return pods;
}

void MeasureUnit(const PlanningInput& input, const PodExemptions& exemptions,
                 Unit& unit) {
  unit.demand = input.budgets.ComputeDemand(unit.nodes, exemptions.pods());
  unit.moves.clear();
  unit.grace = absl::ZeroDuration();
  unit.when_idle = false;
  std::vector<PodId> moved;
  for (const PodId pod : input.PodsOn(unit.nodes)) {
    const PodClassification& classification = input.workloads.pod(pod);
    if (classification.kind == PodKind::kIgnored) continue;
    if (exemptions.IsMoved(pod)) {
      moved.push_back(pod);
      continue;
    }
    unit.grace = std::max(unit.grace, classification.grace_period);
    unit.when_idle |= classification.awaited && !unit.is_fixed;
  }
  SortPods(input.fleet, moved);
  for (const PodId pod : moved)
    unit.moves.push_back({pod, exemptions.GetDestination(pod)});

  const v1::Durations& durations = input.policy.durations();
  unit.maintenance_time = unit.grace + FromProto(durations.warm_up());
  if (unit.maintained.empty()) return;
  absl::Duration downtime;
  for (const NodeId id : unit.maintained) {
    downtime = std::max(downtime,
                        input.rules.GetMaintenanceTime(input.fleet.node(id)));
  }
  unit.maintenance_time += downtime + FromProto(durations.margin());
  if (unit.is_fixed) {
    unit.start =
        std::max(input.resolved.now, unit.due - unit.grace - kDrainLead);
    unit.maintenance_time +=
        std::max(unit.last_due - unit.grace - unit.start, absl::ZeroDuration());
  }
}

Unit MergeUnits(const Fleet& fleet, const std::vector<Unit>& units,
                const std::vector<int>& indexes, Unit merged) {
  for (const int index : indexes) {
    const Unit& part = units[index];
    std::ranges::copy(part.nodes, std::back_inserter(merged.nodes));
    std::ranges::copy(part.maintained, std::back_inserter(merged.maintained));
    merged.upgrades.append_range(part.upgrades);
    merged.relocations.append_range(part.relocations);
    Append(merged.stranded_demand, part.stranded_demand);
    merged.upgrade_time = std::max(merged.upgrade_time, part.upgrade_time);
    merged.due = std::min(merged.due, part.due);
    merged.last_due = std::max(merged.last_due, part.last_due);
    merged.is_fixed |= part.is_fixed;
  }
  NormalizeDemand(merged.stranded_demand);
  std::ranges::sort(merged.upgrades);
  merged.upgrades.erase(std::ranges::unique(merged.upgrades).begin(),
                        merged.upgrades.end());
  SortByName(fleet, merged.nodes);
  SortByName(fleet, merged.maintained);
  return merged;
}

void SortUnits(const Fleet& fleet, std::vector<Unit>& units) {
  const auto get_name = [&](const Unit& unit) -> const std::string& {
    return fleet.node(unit.nodes[0]).name;
  };
  if (!std::ranges::is_sorted(units, {}, get_name))
    std::ranges::sort(units, {}, get_name);
}

std::vector<int> IndexUnitsByNode(const Fleet& fleet,
                                  const std::vector<Unit>& units) {
  std::vector<int> unit_of(fleet.node_id_limit(), kNone);
  for (int index = 0; index < std::ssize(units); ++index) {
    for (const NodeId node : units[index].nodes) unit_of[node] = index;
  }
  return unit_of;
}

std::vector<GangUnits> ListMultiUnitGangs(const PlanningInput& input,
                                          const std::vector<Unit>& units) {
  if (input.workloads.gang_count() == 0) return {};
  const std::vector<absl::Span<const NodeId>> nodes(
      std::from_range, units | std::views::transform(&Unit::nodes));
  return FindMultiUnitGangs(input.fleet, input.workloads, nodes);
}

absl::btree_set<std::string> ListStoppedWorkloads(
    const PlanningInput& input, const PodExemptions& exemptions,
    absl::Span<const NodeId> nodes) {
  absl::btree_set<std::string> names;
  for (const PodId pod : input.PodsOn(nodes)) {
    const WorkloadId workload = input.workloads.pod(pod).workload;
    if (workload != kNone && !exemptions.IsMoved(pod))
      names.insert(input.workloads.workload(workload).name);
  }
  return names;
}

std::vector<NodeId> ListNodesToUpgrade(const PlanningInput& input,
                                       const PoolUpgrade& upgrade,
                                       absl::Span<const NodeId> nodes) {
  std::vector<NodeId> old_nodes(std::from_range, nodes);
  std::erase_if(old_nodes, [&](NodeId id) {
    const Node& node = input.fleet.node(id);
    return node.hardware.pool != upgrade.settings.pool() ||
           HasVersion(node.version, upgrade.settings.to_version());
  });
  return old_nodes;
}

std::optional<std::vector<PodMove>> PlanUnitMoves(
    const PlanningInput& input, const PodExemptions& exemptions,
    absl::Span<const NodeId> nodes, Demand demand, CapacityIndex& capacity,
    PlacementCertainty certainty) {
  const auto get_allowance = [&](BudgetId id) {
    return input.budgets.GetAllowance(id);
  };
  return PlanRelocations(input.budgets, nodes, exemptions.pods(), get_allowance,
                         get_allowance, capacity, demand, certainty);
}

}  // namespace hostwave
