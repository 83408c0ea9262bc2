#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <string>
#include <vector>

#include "base/times.h"
#include "disruption/relocation.h"
#include "planner/stages.h"
#include "planner/unit.h"
#include "solver/packing.h"
#include "workload/gang_grouping.h"

namespace hostwave {
namespace {

// GKE upgrades one zone at a time, and at most `surge_limit` nodes per round.
int CountRoundsOfWidestWave(const PlanningInput& input,
                            const Schedule& schedule,
                            const PoolUpgrade& upgrade) {
  std::map<absl::Time, std::map<std::string, int>> waves;
  for (const Unit& unit : schedule.units) {
    for (const NodeId id : ListNodesToUpgrade(input, upgrade, unit.nodes))
      ++waves[unit.start][input.fleet.node(id).hardware.zone];
  }
  int max_round_count = 0;
  for (const auto& [start, zone_sizes] : waves) {
    int round_count = 0;
    for (const auto& [zone, size] : zone_sizes)
      round_count += DivideUp(size, input.policy.surge_limit());
    max_round_count = std::max(max_round_count, round_count);
  }
  return max_round_count;
}

// Whether a fixed event, which ignores the calendar, would put a per-node
// upgrade outside open time. A run upgrades as soon as the hosts return.
bool MissesOpenTime(const PlanningInput& input, const Schedule& schedule,
                    const PoolUpgrade& upgrade) {
  return std::ranges::any_of(schedule.units, [&](const Unit& unit) {
    const absl::Time start = unit.end() - unit.upgrade_time;
    return unit.is_fixed &&
           !ListNodesToUpgrade(input, upgrade, unit.nodes).empty() &&
           (start < input.calendar.start() ||
            input.calendar.FindNextFit(start, upgrade.duration) != start);
  });
}

// Adds the pools whose reservation expires before their upgrade ends.
bool AddExpiringPools(const Fleet& fleet, const v1::Plan& plan,
                      PlanningOverrides& overrides) {
  bool added = false;
  if (plan.upgrades().empty()) return added;
  for (const v1::Task& task : plan.tasks()) {
    if (task.kind() != v1::Task::UPGRADE) continue;
    for (const NodeId node : fleet.NodesInPool(task.pool())) {
      const Reservation* reservation = fleet.ReservationOf(fleet.node(node));
      if (reservation != nullptr && reservation->end <= FromProto(task.end()))
        added |= overrides.expiring_pools.insert(task.pool()).second;
    }
  }
  return added;
}

// The capacity of the nodes that have no event, or no pod but ignored ones,
// except for those of `blocked_units`.
CapacityIndex FindIdleCapacity(
    const PlanningInput& input,
    const std::vector<std::vector<NodeId>>& blocked_units) {
  const Fleet& fleet = input.fleet;
  const auto is_live = [&](PodId pod) {
    return input.workloads.pod(pod).live();
  };
  CapacityIndex capacity(fleet);
  for (const NodeId node : fleet.nodes().ids()) {
    if (!fleet.node(node).maintenance ||
        std::ranges::none_of(fleet.PodsOn(node), is_live)) {
      capacity.Set(node, ComputeFreeCapacity(input.budgets, node, {},
                                             PlacementCertainty::kBestEffort));
    }
  }
  for (const NodeId node : std::views::join(blocked_units))
    capacity.Set(node, std::nullopt);
  return capacity;
}

// A default budget is widened only for a hardware unit that is blocked without
// the widening, and whose pods have no free node to try.
bool AddWidenings(const PlanningInput& input, const PodExemptions& exemptions,
                  const v1::Plan& plan, PlanningOverrides& overrides) {
  const BudgetTracker& budgets = input.budgets;
  std::vector<NodeId> blocked_by_budgets;
  for (const v1::Refusal& refusal : plan.blocked()) {
    if (refusal.budget().empty()) continue;
    for (const std::string& name : refusal.nodes())
      blocked_by_budgets.push_back(*input.fleet.FindNode(name));
  }
  const std::vector<std::vector<NodeId>> units =
      FindHardwareUnits(input.fleet, input.rules, blocked_by_budgets);
  std::optional<CapacityIndex> idle_capacity;
  bool added = false;
  for (const std::vector<NodeId>& unit : units) {
    if (overrides.widenings.contains(unit[0])) continue;
    const Demand demand = budgets.ComputeDemand(unit, exemptions.pods());
    const Demand widenings = budgets.FindWidenings(demand);
    if (widenings.empty()) continue;
    if (!idle_capacity) idle_capacity.emplace(FindIdleCapacity(input, units));
    const auto can_fit = [&](PlacementCertainty certainty) {
      const auto moves = PlanUnitMoves(input, exemptions, unit, demand,
                                       *idle_capacity, certainty);
      if (moves) idle_capacity->Release(*moves);
      return moves.has_value();
    };
    // Pods that need best-effort moves, such as those with volumes, are not
    // known to be immovable.
    if (can_fit(PlacementCertainty::kBestEffort) &&
        !can_fit(PlacementCertainty::kGuaranteed))
      continue;
    for (const auto [budget, limit] : widenings) {
      overrides.widenings[unit[0]][budgets[budget].name] = limit;
      added = true;
    }
  }
  return added;
}

bool RemoveUnusedWidenings(const Fleet& fleet, const v1::Plan& plan,
                           PlanningOverrides& overrides) {
  if (overrides.widenings.empty()) return false;
  NodeSet planned;
  for (const v1::Task& task : plan.tasks()) {
    for (const std::string& name : task.nodes())
      planned.Insert(*fleet.FindNode(name));
  }
  bool removed = false;
  for (auto& [node, limits] : overrides.widenings) {
    if (limits.empty() || planned.Contains(node)) continue;
    limits.clear();
    removed = true;
  }
  return removed;
}

}  // namespace

bool ReviseFromSchedule(const PlanningInput& input, const Schedule& schedule,
                        PlanningOverrides& overrides) {
  bool is_changed = false;
  for (const PoolUpgrade& upgrade : schedule.upgrades) {
    if (!upgrade.is_per_node()) continue;
    const std::string& pool = upgrade.settings.pool();
    if (upgrade.is_blocked || MissesOpenTime(input, schedule, upgrade)) {
      is_changed |= overrides.stepped_pools.insert(pool).second;
    } else if (const int count =
                   CountRoundsOfWidestWave(input, schedule, upgrade);
               count > overrides.GetRoundCount(pool)) {
      overrides.per_node_round_counts[pool] = count;
      is_changed = true;
    }
  }
  if (is_changed) return true;
  overrides.must_reserve |= schedule.relocation_conflicts;
  overrides.must_not_strand |= schedule.stranding_conflicts;
  return !schedule.relocation_conflicts.empty() ||
         !schedule.stranding_conflicts.empty();
}

bool ReviseFromTasks(const PlanningInput& input, const Schedule& schedule,
                     const v1::Plan& plan, PlanningOverrides& overrides) {
  return AddWidenings(input, schedule.exemptions, plan, overrides) ||
         RemoveUnusedWidenings(input.fleet, plan, overrides) ||
         AddExpiringPools(input.fleet, plan, overrides);
}

}  // namespace hostwave
