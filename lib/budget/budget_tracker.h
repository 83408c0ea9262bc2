#ifndef HOSTWAVE_LIB_BUDGET_BUDGET_TRACKER_H_
#define HOSTWAVE_LIB_BUDGET_BUDGET_TRACKER_H_

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "base/demand.h"
#include "hostwave/fleet.h"
#include "hostwave/v1/budget.pb.h"
#include "policy/rules.h"
#include "workload/workloads.h"

namespace hostwave {

using PodSet = absl::flat_hash_set<PodId>;

v1::PodInfo::Kind ToProto(PodKind kind);

// The counters of one budget. A member is a pod for a PDB, a node if
// counts_nodes(), and otherwise a replica.
struct BudgetState {
  std::string name;
  v1::Budget::Kind kind;
  // The id of the PDB, workload or application, or the floor's or cap's index.
  int source = kNone;
  PdbId pdb() const { return PdbId(source); }
  bool is_application = false;
  int member_count = 0;
  // Maximum of `member_count` plus `suspended` during `hold_epoch`, a period in
  // which some node is always held. It is the lower bound of the expected
  // count, so that a pod that is deleted and not yet re-created does not reduce
  // a percentage floor.
  int max_member_count = 0;
  int hold_epoch = 0;
  int suspended = 0;  // Replicas of suspended jobs, or yet to be re-created.
  int healthy = 0;    // As Kubernetes counts them.
  int serving = 0;    // Healthy, complete and on nodes that are up.
  int up = 0;         // Serving, and on no held node.
  int reserved = 0;
  // For a default budget: replicas that another budget covers, and the limit
  // that the plan or the Ledger has widened it to.
  int exempt = 0;
  int widened_limit = 0;
  bool is_dirty = false;

  bool counts_nodes() const {
    return kind == v1::Budget::CAP || kind == v1::Budget::BATCH_SIZE ||
           kind == v1::Budget::UNKNOWN_NODES;
  }
};

// Tracks every budget's allowance, and computes the demand of disruptions.
// `fleet` and `rules` must outlive it. Not thread-safe.
class BudgetTracker {
 public:
  BudgetTracker(const Fleet& fleet, const Rules& rules);

  const Fleet& fleet() const { return fleet_; }
  const Rules& rules() const { return rules_; }
  const Workloads& workloads() const { return *workloads_; }

  // Ids are in insertion order, and valid for the lifetime of this object.
  int size() const { return static_cast<int>(budgets_.size()); }
  const BudgetState& operator[](BudgetId id) const { return budgets_[id]; }
  std::optional<BudgetId> Find(absl::string_view name) const;
  BudgetId FindOrAddFloor(const std::string& name);
  v1::Budget Describe(BudgetId id) const;

  // How many more members may go down; negative if the budget is exceeded.
  int GetAllowance(BudgetId id) const;
  // The allowance if all members were healthy.
  int GetLimit(BudgetId id) const;
  int GetExpectedCount(BudgetId id) const;

  // The demand of taking `nodes` down. A gang counts once, with all its pods.
  Demand ComputeDemand(absl::Span<const NodeId> nodes,
                       const PodSet& exempt_pods = {}) const;
  // The demand of stopping `pod` and its gang.
  Demand ComputeDemand(PodId pod) const;
  // The budgets that count `pod`, healthy or not. Valid until the next update.
  absl::Span<const BudgetId> GetPodBudgets(PodId pod) const;
  // Whether down and held members exceed the limit, ignoring reservations.
  bool IsExceeded(BudgetId id) const {
    return GetAllowance(id) + budgets_[id].reserved < 0;
  }
  absl::Span<const BudgetId> GetNodeBudgets(NodeId node) const {
    return budgets_by_node_[node];
  }
  // See LiveLedger::MayStop. The `reserved` amounts stay unused.
  bool MayStop(PodId pod, const Demand& reserved) const;
  // Whether the input has ever shown a pod on the node.
  bool has_pod_data(NodeId node) const { return nodes_[node].has_pod_data; }
  bool down(NodeId node) const { return nodes_[node].down; }
  bool held(NodeId node) const;
  int held_node_count() const { return held_node_count_; }
  // Adds (+1) or removes (-1) an operation that keeps the hold epoch open.
  void AddInFlight(int sign);

  // The entries of a hardware unit's `demand` that exceed default budgets.
  // Empty if one of those budgets is already below its limit.
  Demand FindWidenings(const Demand& demand) const;
  void Widen(BudgetId id, int limit) {
    MarkDirty(id).widened_limit = std::max(budgets_[id].widened_limit, limit);
  }
  // Sets a lower bound of the expected count for the current hold epoch.
  void SetMinExpectedCount(BudgetId id, int count);
  // Counts the pods that an OrderedReady StatefulSet will create once a lower
  // ordinal is Ready. The planner and the runner each call it once.
  void ExpectBlockedOrdinals();
  // Counts a replica in the budgets of the pod `id` until its StatefulSet has a
  // new pod with this ordinal.
  void ExpectReplacement(PodId id, int ordinal);
  bool IsReplacementExpected(PodId id) const;
  // Makes the node's pool count towards the batch size.
  void IncludePoolInBatchSize(NodeId node);
  // Subtracts `amount` from the allowance. `reserved` may become negative.
  void Reserve(BudgetId id, int amount) { MarkDirty(id).reserved += amount; }
  void AddSuspended(BudgetId id, int count) {
    MarkDirty(id).suspended += count;
  }
  void SetHeld(NodeId node, bool held);
  void SetStopped(PodId pod, bool stopped);
  bool IsMarkedStopped(PodId pod) const {
    return marked_stopped_.contains(pod);
  }
  // The budgets whose allowance may have changed since the last call.
  std::vector<BudgetId> TakeDirtyBudgets();

  // Call RemovePod before a pod changes in the fleet, and the others after
  // their object does. Call Rebuild if UpdatePdb returns false or the change
  // reclassifies other pods.
  void RemovePod(PodId id, bool is_deleted);
  void AddPod(PodId id);
  void UpdateNode(NodeId id);
  bool UpdatePdb(const Pdb& pdb);
  void UpdateController(const Controller& owner);
  // For a change that can end Fleet::IsPartialDump.
  void RefreshPartialDumpState();
  void Rebuild();

 private:
  bool HasHolds() const { return held_node_count_ + in_flight_count_ > 0; }

  // A replica's pods within one budget.
  struct Membership {
    BudgetId budget;
    int pods = 0;
    int live = 0;  // Not terminating.
    int healthy = 0;
  };
  // A gang, or a single pod that is in no gang.
  struct Replica {
    absl::InlinedVector<Membership, 2> memberships;
    int pods = 0;
    int healthy = 0;
    int stopped = 0;  // On a node that is down, or marked as stopped.
    int held = 0;
    int covered = 0;  // Under a PDB or a floor.
    int size = 0;     // How many pods it needs to serve.
    bool needs_all_pods = false;
  };
  // The budgets of a pod class. Default budgets come last.
  struct Coverage {
    absl::InlinedVector<BudgetId, 4> budgets;
    int default_count = 0;
    bool covered = false;  // Under a PDB or a floor.
  };
  // A pod's state as it was added to the counters, needed to subtract it.
  struct PodEntry {
    bool stopped = false;
    bool held = false;

    bool in_service() const { return !stopped && !held; }
  };
  struct NodeEntry {
    bool up = false;
    bool down = false;
    bool held = false;
    bool has_pod_data = false;
  };

  BudgetState& MarkDirty(BudgetId id);
  void RaiseMaxMemberCount(BudgetState& state, int count) const;
  BudgetId InternBudget(const std::string& name, v1::Budget::Kind kind,
                        int source);
  void UpdateCoverage(PodId id);
  const Coverage& GetCoverage(PodId id) const {
    return coverages_[workloads_->GetPodClass(id)];
  }
  Replica GetReplica(PodId id) const;
  PodEntry ComputePodEntry(PodId id);
  void AddToCounters(PodId id);
  void RemoveFromCounters(PodId id);
  void RecountPod(PodId id);
  void UpdateReplica(PodId id, int sign, Replica& replica) const;
  // Adds `replica` to the counters `multiplier` times, which may be negative.
  void UpdateCounters(const Replica& replica, int multiplier);
  int ComputeWeight(const Replica& replica, const Membership& membership) const;
  void AddDemand(PodId id, Demand& demand) const;
  void UpdateNodeCounters(NodeId id);
  void CountAllPods();
  void CancelReplacement(const std::string& workload, int ordinal);

  const Fleet& fleet_;
  const Rules& rules_;
  std::optional<Workloads> workloads_;
  std::vector<BudgetState> budgets_;
  absl::flat_hash_map<std::string, BudgetId> ids_;
  std::vector<BudgetId> dirty_budgets_;
  std::vector<BudgetId> budget_by_pdb_;
  std::vector<BudgetId> budget_by_workload_;
  std::vector<PodEntry> pods_;
  std::vector<NodeEntry> nodes_;
  // Separate from `nodes_`, which is read for every pod and must stay small.
  std::vector<absl::InlinedVector<BudgetId, 4>> budgets_by_node_;
  std::vector<Coverage> coverages_;  // By PodClassId.
  // By GangId. The Replica of any other pod is computed on demand.
  std::vector<Replica> gangs_;
  // The uid that each pod had when it was marked.
  absl::flat_hash_map<PodId, std::string> marked_stopped_;
  // The budgets of each stopped StatefulSet pod that is yet to be re-created,
  // by workload and ordinal. They count it as suspended.
  absl::btree_map<std::pair<std::string, int>, std::vector<BudgetId>>
      pending_replacements_;
  absl::flat_hash_set<std::string> batch_pools_;
  bool is_partial_dump_;  // At the last update of the node counters.
  int held_node_count_ = 0;
  int in_flight_count_ = 0;
  int hold_epoch_ = 0;  // Incremented whenever HasHolds becomes true.
};

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_BUDGET_BUDGET_TRACKER_H_
