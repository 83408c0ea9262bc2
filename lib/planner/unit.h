#ifndef HOSTWAVE_LIB_PLANNER_UNIT_H_
#define HOSTWAVE_LIB_PLANNER_UNIT_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "disruption/node_rules.h"
#include "disruption/relocation.h"
#include "hostwave/v1/plan.pb.h"
#include "planner/planning_input.h"
#include "workload/gang_grouping.h"

namespace hostwave {

// Nodes that are drained together and released together.
struct Unit {
  absl::Duration duration() const { return maintenance_time + upgrade_time; }
  absl::Time end() const { return start + move_time + duration(); }
  absl::Time drain_end() const { return start + move_time + grace; }
  bool is_scheduled() const { return start != absl::InfiniteFuture(); }
  bool is_parallel() const { return parallel_set != kNone; }

  absl::InlinedVector<NodeId, 4> nodes;  // Sorted by name.
  // The nodes whose hosts are maintained. The others are only upgraded.
  absl::InlinedVector<NodeId, 4> maintained;
  std::vector<int> upgrades;  // Indexes into the list of PoolUpgrade.
  // Google's start time for the earliest event, and for the latest fixed one.
  absl::Time due = absl::InfiniteFuture();
  absl::Time last_due = absl::InfinitePast();
  // Some event cannot be rescheduled, so the unit goes down at Google's time.
  bool is_fixed = false;
  bool when_idle = false;
  bool is_canary = false;
  // It was merged from several units only for a pool's upgrade.
  bool is_merged_for_upgrade = false;
  // Units with the same value other than kNone must start together.
  int parallel_set = kNone;

  Demand demand;  // Excludes moved and awaited pods.
  // The part of `demand` that outlasts the unit: see stranding.cc.
  Demand stranded_demand;
  // Destinations for the other pods of its externally cordoned nodes.
  std::vector<PodMove> relocations;
  std::vector<PodMove> moves;
  absl::Duration grace;             // The longest grace period of its pods.
  absl::Duration maintenance_time;  // From its drain until its pods serve.
  absl::Duration upgrade_time;

  absl::Time start = absl::InfiniteFuture();
  // How long its wave spends on moves before the other pods are evicted.
  absl::Duration move_time;
};

struct PoolUpgrade {
  bool is_per_node() const {
    return settings.method() == v1::Upgrade::PER_NODE;
  }
  int width() const { return GetSurgeWidth(settings); }
  absl::Time end() const { return start + duration; }
  bool is_planned_surge() const { return is_stepped && !is_blocked; }

  v1::Upgrade settings;
  std::vector<NodeId> nodes;  // Sorted by name.
  absl::Duration duration;    // If per node: the time added to each outage.
  bool is_stepped = true;     // It is a stepped surge, outside any unit.
  bool is_blocked = false;
  // Set only if `is_stepped`.
  std::vector<PodMove> moves;  // Off the nodes that exceed a budget.
  absl::Time start;
};

// The pods that add to no unit's demand, because they are either moved before
// the drain or awaited until they end.
class PodExemptions {
 public:
  void AddMoves(absl::Span<const PodMove> moves) {
    for (const auto [pod, to] : moves) {
      pods_.insert(pod);
      destinations_[pod] = to;
    }
  }
  // Has no effect on a moved pod.
  void AddAwaited(PodId pod) {
    if (pods_.insert(pod).second) awaited_.insert(pod);
  }

  const PodSet& pods() const { return pods_; }
  bool Contains(PodId pod) const { return pods_.contains(pod); }
  bool IsMoved(PodId pod) const { return destinations_.contains(pod); }
  bool IsAwaited(PodId pod) const { return awaited_.contains(pod); }
  NodeId GetDestination(PodId pod) const { return destinations_.at(pod); }
  const PodSet& awaited() const { return awaited_; }
  // The awaited pods on `nodes`, sorted by name.
  std::vector<PodId> ListAwaited(const PlanningInput& input,
                                 absl::Span<const NodeId> nodes) const;

 private:
  absl::flat_hash_map<PodId, NodeId> destinations_;
  PodSet awaited_;
  PodSet pods_;  // The union of both.
};

// Derives the demand, moves and durations of `unit` from its nodes.
void MeasureUnit(const PlanningInput& input, const PodExemptions& exemptions,
                 Unit& unit);

// Exempts the awaited pods of `unit` that are never to be stopped.
void ExemptAwaitedPods(const PlanningInput& input, const Unit& unit,
                       PodExemptions& exemptions);

// Adds the `units` with `indexes` to `merged`. The result has yet to be
// measured.
Unit MergeUnits(const Fleet& fleet, const std::vector<Unit>& units,
                const std::vector<int>& indexes, Unit merged = {});

// Sorts by the name of the first node.
void SortUnits(const Fleet& fleet, std::vector<Unit>& units);

// The index of each node's unit, or kNone.
std::vector<int> IndexUnitsByNode(const Fleet& fleet,
                                  const std::vector<Unit>& units);

// The gangs that run on more than one of `units`.
std::vector<GangUnits> ListMultiUnitGangs(const PlanningInput& input,
                                          const std::vector<Unit>& units);

// The names of the workloads that would lose a pod with `nodes`.
absl::btree_set<std::string> ListStoppedWorkloads(
    const PlanningInput& input, const PodExemptions& exemptions,
    absl::Span<const NodeId> nodes);

// Those of `nodes` that are in the pool of `upgrade` and lack its version.
std::vector<NodeId> ListNodesToUpgrade(const PlanningInput& input,
                                       const PoolUpgrade& upgrade,
                                       absl::Span<const NodeId> nodes);

// PlanRelocations for `nodes` with the entire allowance of every budget.
std::optional<std::vector<PodMove>> PlanUnitMoves(
    const PlanningInput& input, const PodExemptions& exemptions,
    absl::Span<const NodeId> nodes, Demand demand, CapacityIndex& capacity,
    PlacementCertainty certainty = PlacementCertainty::kGuaranteed);

// The refusal for `nodes` if no window of `duration` is free.
v1::Refusal RefuseDuration(const PlanningInput& input,
                           absl::Span<const NodeId> nodes,
                           absl::Duration duration);

inline bool MissesDeadline(const PlanningInput& input, const Unit& unit) {
  return unit.end() > input.calendar.deadline();
}

// Whether Google would start the maintenance before the unit is drained.
inline bool MissesDueTime(const Unit& unit) {
  return unit.drain_end() > unit.due;
}

inline Demand AddDemands(Demand sum, const Demand& addend) {
  Append(sum, addend);
  NormalizeDemand(sum);
  return sum;
}

inline void InsertNodes(NodeSet& set, absl::Span<const NodeId> nodes) {
  for (const NodeId node : nodes) set.Insert(node);
}

// The nodes of all `items`, which are units or upgrades.
NodeSet CollectNodes(const auto& items) {
  NodeSet nodes;
  for (const auto& item : items) InsertNodes(nodes, item.nodes);
  return nodes;
}

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_PLANNER_UNIT_H_
