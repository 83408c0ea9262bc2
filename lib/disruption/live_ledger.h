#ifndef HOSTWAVE_LIB_DISRUPTION_LIVE_LEDGER_H_
#define HOSTWAVE_LIB_DISRUPTION_LIVE_LEDGER_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "budget/budget_tracker.h"
#include "disruption/exchange.h"
#include "hostwave/fleet.h"
#include "hostwave/v1/budget.pb.h"
#include "placement/capacity_index.h"
#include "policy/rules.h"
#include "workload/workloads.h"

namespace hostwave {

// A changing fleet and its budgets: the implementation of the public Ledger,
// and the runner's view of the cluster. Not thread-safe, const methods
// included. Every expected replica that is not Ready on a node that is up and
// not held counts against its budgets, whatever disrupted it.
class LiveLedger {
 public:
  struct BudgetUsage {
    bool exceeds_budget() const { return demand > 0 && demand > allowance; }

    std::string budget;
    int demand = 0;
    int allowance = 0;
    bool counts_nodes = false;
  };

  using FloorCounts = std::map<std::string, int>;  // Replicas, by budget name.

  // Which relocations may reduce the demand on a budget.
  enum class MoveScope {
    kToCompletedNodes,  // kGuaranteed ones, to nodes that are not waiting.
    kAny,               // Also kBestEffort ones, and to waiting nodes.
  };

  LiveLedger(Fleet fleet, Rules rules);
  LiveLedger(const LiveLedger&) = delete;

  const Fleet& fleet() const { return fleet_; }
  const Rules& rules() const { return rules_; }
  // Both results, and the ids in them, are valid until the next Apply.
  const Workloads& workloads() const { return budgets().workloads(); }
  const BudgetTracker& budgets() const { return RefreshTracker(); }

  absl::Status Apply(Change change);

  // Marks a node that is yet to be disrupted: only MoveScope::kAny relocates
  // pods to it, and its pool counts towards the batch size.
  void SetWaiting(NodeId node, bool waiting);

  // The next three are not const: they add the nodes' pools to the batch size.

  // Whether exactly `nodes` may go down now, and the moves that this requires,
  // none of them to `excluded_nodes`.
  v1::Admission Check(absl::Span<const NodeId> nodes,
                      MoveScope allowed = MoveScope::kToCompletedNodes,
                      absl::Span<const NodeId> excluded_nodes = {});
  // The demand of `nodes` with no pod moved, sorted by budget name.
  std::vector<BudgetUsage> ComputeUsage(absl::Span<const NodeId> nodes);
  // The maximum for any `count` nodes of `pool`, as a surge may take any.
  std::vector<BudgetUsage> ComputeWorstCaseUsage(absl::Span<const NodeId> pool,
                                                 int count);

  // The demand of stopping `pod` and its gang.
  std::vector<BudgetUsage> ComputePodUsage(PodId pod) const;
  std::optional<Exchange> FindExchange(const OverBudgetNodeSet& source) const;
  // Widens each default budget to the maximum demand of a hardware unit whose
  // pods cannot move. Call once, after construction, if there is no plan.
  void WidenDefaultBudgets();
  // Replaces the reservation `name` by `usages`; an empty list removes it.
  void Reserve(const std::string& name, std::vector<BudgetUsage> usages);

  // Counts `nodes` and their pods as down, even if that exceeds a budget. Both
  // calls are idempotent, and a hold survives a node's removal and return.
  void Hold(absl::Span<const NodeId> nodes) { SetHeld(nodes, true); }
  void Release(absl::Span<const NodeId> nodes) { SetHeld(nodes, false); }
  bool held(NodeId node) const { return tracker_.held(node); }
  // While any operation is in flight, as while any node is held, deleted pods
  // do not reduce a budget's expected count. Idempotent for each `name`. Call
  // it before Reserve, or MayStop ignores the reservation.
  void SetInFlight(const std::string& name, bool is_in_flight);
  FloorCounts CountFloorReplicas(absl::Span<const PodId> pods) const;
  // Adds (`sign` +1) or removes (-1) a suspended job's replicas in the expected
  // counts, so that the deletion of its pods does not reduce a percentage.
  void AddSuspended(const FloorCounts& replica_counts, int sign);
  // Sets a lower bound of the expected count until no node is held and no
  // operation is in flight. A new ledger cannot see stopped replicas, which
  // would reduce a percentage.
  void SetMinExpectedCount(const std::string& budget, int replicas);
  // The same for terminating pods that are replaced only after their deletion.
  void ExpectReplacements();
  // Counts the pods that an OrderedReady StatefulSet has yet to create.
  void ExpectBlockedOrdinals() { RefreshTracker().ExpectBlockedOrdinals(); }

  // Whether stopping `pod` and its gang now satisfies its budgets, counting
  // serving pods on held nodes as available. This rate-limits a drain, since
  // the eviction API enforces no floor, and a suspension bypasses it.
  // It preserves the reservations of operations in flight other than `name`.
  bool MayStop(PodId pod, const std::string& name) const;
  // Whether `pod` fits its budgets, counting held nodes as unavailable.
  bool FitsAllowance(PodId pod) const;
  bool HaveCommonBudget(PodId a, PodId b) const;
  // Counts `pod` as stopped before the cluster reports it, until its UID goes.
  void MarkStopped(PodId pod) { tracker_.SetStopped(pod, true); }
  void UnmarkStopped(PodId pod) { tracker_.SetStopped(pod, false); }
  bool IsMarkedStopped(PodId id) const { return tracker_.IsMarkedStopped(id); }

  // The names of the budgets that have changed since the last call and are not
  // exceeded. Only requests that one of them refused need to be checked again.
  std::vector<std::string> TakeRecoveredBudgets();

  std::vector<v1::Budget> DescribeBudgets() const;
  // The budget's pods that are not Ready, sorted by name. Scans all pods.
  std::vector<PodId> ListUnreadyPods(const std::string& budget) const;

 private:
  // Rebuilds `tracker_` if it is stale: once for any number of changes.
  BudgetTracker& RefreshTracker() const;
  absl::Status ApplyPod(const std::string& ns, const std::string& name,
                        Change& change);
  absl::Status ApplyNode(const std::string& name, Change& change);
  absl::Status ApplyOther(bool reclassifies_pods, Change& change);
  void IndexPod(PodId id);
  void SetHeld(absl::Span<const NodeId> nodes, bool held);
  std::optional<std::vector<PodMove>> FindMoves(
      absl::Span<const NodeId> nodes, Demand demand, MoveScope allowed,
      absl::Span<const NodeId> excluded_nodes);

  Fleet fleet_;
  const Rules rules_;
  mutable BudgetTracker tracker_{fleet_, rules_};
  mutable bool is_tracker_stale_ = false;
  // Caches for MoveScope::kToCompletedNodes and kAny, and their outdated nodes.
  CapacityIndex completed_capacity_{fleet_};
  CapacityIndex all_capacity_{fleet_};
  absl::flat_hash_set<NodeId> stale_nodes_;
  NodeSet waiting_nodes_;
  PodSet pods_awaiting_placement_;  // Unscheduled, or on a held node.
  PodSet terminating_pods_;
  absl::flat_hash_map<std::string, Demand> reservations_;
  absl::flat_hash_set<std::string> in_flight_operations_;
  // The operations in flight that have a reservation.
  absl::flat_hash_set<std::string> reserving_operations_;
};

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_DISRUPTION_LIVE_LEDGER_H_
