#include <algorithm>
#include <optional>
#include <ranges>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "base/times.h"
#include "disruption/refusals.h"
#include "planner/planning_input.h"
#include "planner/stages.h"
#include "planner/unit.h"
#include "planner/upgrades.h"
#include "workload/gang_grouping.h"
#include "workload/hardware_units.h"

namespace hostwave {
namespace {

v1::Refusal RefuseParallel(const PlanningInput& input,
                           absl::Span<const NodeId> nodes,
                           BudgetDemand excess) {
  const BudgetTracker& budgets = input.budgets;
  const std::string& name = budgets[excess.budget].name;
  v1::Refusal refusal = CreateRefusal(
      input.fleet, nodes, v1::PARALLEL_BREAKS_BUDGET,
      absl::StrCat(
          name, " allows ", std::max(0, budgets.GetAllowance(excess.budget)),
          " but the parallel strategy takes ", excess.amount, " at once"),
      absl::StrCat("set strategy to auto or rolling, or ",
                   DescribeBudgetFix(budgets, excess.budget, excess.amount)));
  refusal.set_budget(name);
  return refusal;
}

// The indexes of the units with a node of `upgrade`.
std::vector<int> FindPoolUnits(const PoolUpgrade& upgrade,
                               const std::vector<int>& unit_of) {
  absl::btree_set<int> indexes;
  for (const NodeId node : upgrade.nodes) indexes.insert(unit_of[node]);
  indexes.erase(kNone);
  return {std::from_range, indexes};
}

// Appends one unit with the pool of upgrade `index` and all units that overlap
// it, so that its maintenance and its upgrade share an outage. `unit_of` then
// no longer refers to the replaced units.
void MergePool(const PlanningInput& input, int index, std::vector<int>& unit_of,
               UnitSet& unit_set, Diagnostics& diagnostics) {
  PoolUpgrade& upgrade = unit_set.upgrades[index];
  if (RefuseUnmaintainedNodes(input, upgrade, diagnostics)) return;
  Unit upgrade_only = {.upgrades = {index}};
  for (const NodeId node : upgrade.nodes) {
    if (unit_of[node] == kNone) upgrade_only.nodes.push_back(node);
  }
  const std::vector<int> indexes = FindPoolUnits(upgrade, unit_of);
  Unit merged = MergeUnits(input.fleet, unit_set.units, indexes, upgrade_only);
  if (merged.is_fixed) return;
  merged.is_merged_for_upgrade =
      indexes.size() > 1 ||
      (!indexes.empty() && unit_set.units[indexes[0]].is_merged_for_upgrade);
  upgrade_only.due = merged.due;
  PodExemptions& exemptions = unit_set.exemptions;
  ExemptAwaitedPods(input, upgrade_only, exemptions);
  if (FindFirstBlocker(input.budgets, upgrade_only.nodes, exemptions.awaited()))
    return;
  MeasureUnit(input, exemptions, merged);
  if (const auto excess = FindExcess(input.budgets, merged.demand)) {
    if (input.rules.GetStrategy(upgrade.settings.pool()) == v1::PARALLEL &&
        indexes.empty()) {
      upgrade.is_blocked = true;
      diagnostics.blocked.Add(RefuseParallel(input, upgrade.nodes, *excess));
    }
    return;
  }
  upgrade.is_stepped = false;
  ChooseDrainedPoolMethod(input, upgrade, diagnostics);
  for (const int each : merged.upgrades) {
    merged.upgrade_time =
        std::max(merged.upgrade_time, unit_set.upgrades[each].duration);
  }
  for (const NodeId node : merged.nodes)
    unit_of[node] = static_cast<int>(unit_set.units.size());
  unit_set.units.push_back(std::move(merged));
}

// The sets of units that the parallel strategy takes down at once: one set if
// it is the policy's strategy, and otherwise one for each pool that has it.
std::vector<std::vector<int>> FindParallelSets(const PlanningInput& input,
                                               const std::vector<Unit>& units) {
  if (input.policy.strategy() != v1::PARALLEL && input.policy.pools().empty()) {
    return {};
  }
  DisjointSets groups(static_cast<int>(units.size()));
  std::vector<bool> is_parallel(units.size());
  absl::flat_hash_map<absl::string_view, int> first_unit;
  for (int unit = 0; unit < std::ssize(units); ++unit) {
    if (units[unit].is_fixed) continue;
    for (const NodeId node : units[unit].nodes) {
      const std::string& pool = input.fleet.node(node).hardware.pool;
      if (input.rules.GetStrategy(pool) != v1::PARALLEL) continue;
      is_parallel[unit] = true;
      const absl::string_view key =
          input.policy.strategy() == v1::PARALLEL ? absl::string_view() : pool;
      groups.Union(first_unit.try_emplace(key, unit).first->second, unit);
    }
  }
  std::vector<std::vector<int>> sets = groups.ListSets();
  std::erase_if(
      sets, [&](const std::vector<int>& set) { return !is_parallel[set[0]]; });
  return sets;
}

// Blocks the units of `set` that use a budget which their total demand exceeds.
void BlockOverBudgetUnits(const PlanningInput& input, const UnitSet& unit_set,
                          const std::vector<int>& set,
                          Diagnostics& diagnostics) {
  const BudgetTracker& budgets = input.budgets;
  Demand total;
  for (const int unit : set) Append(total, unit_set.units[unit].demand);
  NormalizeDemand(total);
  absl::btree_map<std::string, std::pair<BudgetDemand, std::vector<NodeId>>>
      by_budget;
  for (const int index : set) {
    const Unit& unit = unit_set.units[index];
    Demand shared = unit.demand;
    for (auto& [budget, amount] : shared) amount = GetAmount(total, budget);
    const std::optional<BudgetDemand> excess = FindExcess(budgets, shared);
    if (!excess) continue;
    if (FindExcess(budgets, unit.demand)) {
      diagnostics.BlockNodes(input, unit_set.exemptions, unit.nodes,
                             RefuseDemand(budgets, unit.nodes, unit.demand,
                                          RelocationMode::kNever));
    } else {
      auto& [entry, nodes] = by_budget[budgets[excess->budget].name];
      entry = *excess;
      nodes.append_range(unit.nodes);
    }
  }
  for (const auto& [excess, nodes] : by_budget | std::views::values) {
    diagnostics.BlockNodes(input, unit_set.exemptions, nodes,
                           RefuseParallel(input, nodes, excess));
  }
}

// The index of a unit to leave unmerged so that it can be the canary, or kNone.
// `pool_nodes` are the nodes of the pools that are upgraded in one outage.
int ChooseCanaryCandidate(const PlanningInput& input,
                          const std::vector<Unit>& units,
                          const NodeSet& pool_nodes) {
  if (input.policy.canary_nodes() == 0) return kNone;
  std::tuple<bool, size_t, int> best = {true, SIZE_MAX, kNone};
  for (int index = 0; index < std::ssize(units); ++index) {
    const Unit& unit = units[index];
    if (unit.is_fixed || FindExcess(input.budgets, unit.demand) ||
        input.overrides.non_canary_nodes.Contains(unit.nodes[0])) {
      continue;
    }
    const bool is_in_pool = std::ranges::any_of(
        unit.nodes, [&](NodeId node) { return pool_nodes.Contains(node); });
    best = std::min(best, {is_in_pool, unit.nodes.size(), index});
  }
  return std::get<int>(best);
}

}  // namespace

bool IsUpgradedInOneOutage(const PlanningInput& input,
                           const PodExemptions& exemptions,
                           const PoolUpgrade& upgrade) {
  const auto may_serve = [&](NodeId node) {
    return !input.budgets.has_pod_data(node) ||
           std::ranges::any_of(input.fleet.PodsOn(node), [&](PodId pod) {
             return input.workloads.pod(pod).replica &&
                    !exemptions.IsMoved(pod);
           });
  };
  const v1::Strategy strategy =
      input.rules.GetStrategy(upgrade.settings.pool());
  return strategy == v1::PARALLEL ||
         IsSingleUnit(input.fleet, input.rules, upgrade.nodes) ||
         (strategy == v1::AUTO &&
          std::ranges::none_of(upgrade.nodes, may_serve));
}

void AddPerNodeUpgrades(const PlanningInput& input, UnitSet& unit_set,
                        Diagnostics& diagnostics) {
  if (!input.policy.per_node_upgrade()) return;
  std::vector<Unit>& units = unit_set.units;
  std::vector<int> unit_of = IndexUnitsByNode(input.fleet, units);
  for (int index = 0; index < std::ssize(unit_set.upgrades); ++index) {
    PoolUpgrade& upgrade = unit_set.upgrades[index];
    if (upgrade.settings.keeps_settings() ||
        input.fleet.node(upgrade.nodes[0]).hardware.multi_host_tpu ||
        input.overrides.stepped_pools.contains(upgrade.settings.pool()) ||
        IsUpgradedInOneOutage(input, unit_set.exemptions, upgrade)) {
      continue;
    }
    SetWidestSurge(input, upgrade,
                   "the policy sets per_node_upgrade, so each outage upgrades "
                   "its own nodes",
                   diagnostics);
    upgrade.settings.set_method(v1::Upgrade::PER_NODE);
    upgrade.is_stepped = false;
    // A unit may first have to wait for another unit's operation.
    upgrade.duration =
        (1 + input.overrides.GetRoundCount(upgrade.settings.pool())) *
        FromProto(input.policy.durations().upgrade_round());
    for (const NodeId node :
         ListNodesToUpgrade(input, upgrade, upgrade.nodes)) {
      if (unit_of[node] == kNone) {
        Unit& added = units.emplace_back();
        for (const NodeId member :
             FindHardwareUnit(input.fleet, input.rules, node)) {
          added.nodes.push_back(member);
          unit_of[member] = static_cast<int>(units.size()) - 1;
        }
      }
      Unit& unit = units[unit_of[node]];
      if (!std::ranges::contains(unit.upgrades, index))
        unit.upgrades.push_back(index);
      unit.upgrade_time = std::max(unit.upgrade_time, upgrade.duration);
    }
  }
  SortUnits(input.fleet, units);
}

void ApplyPoolStrategies(const PlanningInput& input, UnitSet& unit_set,
                         Diagnostics& diagnostics) {
  std::vector<Unit>& units = unit_set.units;
  std::vector<int> unit_of = IndexUnitsByNode(input.fleet, units);
  std::vector<int> pools;
  NodeSet pool_nodes;
  for (int index = 0; index < std::ssize(unit_set.upgrades); ++index) {
    const PoolUpgrade& upgrade = unit_set.upgrades[index];
    if (!upgrade.is_stepped ||
        !IsUpgradedInOneOutage(input, unit_set.exemptions, upgrade))
      continue;
    pools.push_back(index);
    InsertNodes(pool_nodes, upgrade.nodes);
  }
  const int canary = ChooseCanaryCandidate(input, units, pool_nodes);
  if (canary != kNone) {
    unit_set.canary_candidate = units[canary].nodes[0];
    // A pool that would merge other units with the canary gets a stepped surge.
    std::erase_if(pools, [&](int index) {
      const auto parts = FindPoolUnits(unit_set.upgrades[index], unit_of);
      return std::ranges::contains(parts, canary) && parts.size() > 1;
    });
  }
  for (const int index : pools)
    MergePool(input, index, unit_of, unit_set, diagnostics);
  std::erase_if(units, [&](const Unit& unit) {
    return &units[unit_of[unit.nodes[0]]] != &unit;
  });
  for (const std::vector<int>& set : FindParallelSets(input, units))
    BlockOverBudgetUnits(input, unit_set, set, diagnostics);
  diagnostics.EraseBlockedUnits(units);
  for (const std::vector<int>& set : FindParallelSets(input, units)) {
    for (const int unit : set) units[unit].parallel_set = set[0];
  }
}

}  // namespace hostwave
