#ifndef HOSTWAVE_LIB_PLANNER_PLANNING_INPUT_H_
#define HOSTWAVE_LIB_PLANNER_PLANNING_INPUT_H_

#include <algorithm>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "budget/budget_tracker.h"
#include "policy/resolve.h"

namespace hostwave {

// The amount to add to each budget's allowance, by budget name.
using BudgetIncreases = absl::btree_map<std::string, int>;

// The assumptions of one planning pass. MakePlan repeats the pass with revised
// values if its result contradicts them.
struct PlanningOverrides {
  int GetRoundCount(const std::string& pool) const {
    const auto found = per_node_round_counts.find(pool);
    return found == per_node_round_counts.end() ? 1 : found->second;
  }

  // For WhatIf, and to test a fix before it is suggested.
  BudgetIncreases budget_increases;
  // Whether a job's other nodes may wait for its fixed event.
  bool may_defer = true;
  // Pools whose reservation expires before their upgrade would end.
  absl::btree_set<std::string> expiring_pools;
  // Pools whose per-node upgrade has a blocked node or misses open time.
  absl::btree_set<std::string> stepped_pools;
  // The round count of the widest wave of a per-node upgrade, by pool.
  absl::btree_map<std::string, int> per_node_round_counts;
  // Nodes that the parallel strategy blocks, so they cannot be the canary.
  NodeSet non_canary_nodes;
  // The default budgets that each hardware unit needs widened, by its first
  // node. An entry is cleared if the unit remains unplanned.
  absl::btree_map<NodeId, WidenedLimits> widenings;
  // Cordoned nodes whose stranded pods would use budget that later units need.
  NodeSet must_not_strand;
  // Cordoned nodes whose pods would conflict with later units, unless capacity
  // is reserved for them on nodes that stay up.
  NodeSet must_reserve;
};

// The read-only input of every planning stage. An initializer passes the first
// three members, which must outlive it.
struct PlanningInput {
  // A view of the pods on `nodes`.
  auto PodsOn(absl::Span<const NodeId> nodes) const {
    const auto get_pods = [this](NodeId node) { return fleet.PodsOn(node); };
    return std::span(nodes) | std::views::transform(get_pods) |
           std::views::join;
  }

  void SortBudgetsByName(std::vector<BudgetId>& ids) const {
    std::ranges::sort(ids, {}, [&](BudgetId id) -> const std::string& {
      return budgets[id].name;
    });
  }

  const ResolvedRequest& resolved;
  const PlanningOverrides& overrides;
  const BudgetTracker& budgets;
  const Calendar& calendar = resolved.calendar;
  const NodeSet& selected = resolved.selected;
  const Fleet& fleet = budgets.fleet();
  const Workloads& workloads = budgets.workloads();
  const Rules& rules = budgets.rules();
  const v1::Policy& policy = rules.policy();
};

// Why `node` needs no maintenance; nullopt if it is due.
std::optional<v1::Reason> FindExclusionReason(const Rules& rules,
                                              const Node& node);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_PLANNER_PLANNING_INPUT_H_
