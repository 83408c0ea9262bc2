#ifndef HOSTWAVE_LIB_RUNNER_BUDGET_HOLDS_H_
#define HOSTWAVE_LIB_RUNNER_BUDGET_HOLDS_H_

#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "runner/admission_queue.h"

namespace hostwave::run {

// Keeps the ledger's holds and reservations consistent with the held units.
class BudgetHolds {
 public:
  BudgetHolds(const Context& context, AdmissionQueue& queue)
      : context_(context), queue_(queue) {}

  // Applies all holds to a new ledger.
  void OnResync();
  // Applies a change in the unit's phase or nodes.
  void Sync(const UnitState& unit);
  // The same for a unit that was just admitted with `usages`.
  void OnAdmitted(const UnitState& unit, BudgetUsages usages);
  // The pods of a pool in service have changed, and so may its round's usage.
  void MarkStale(const UnitState& unit) { stale_rounds_.insert(unit.index); }
  // Recomputes the reservations that depend on the current pods and pool sizes.
  void RefreshStaleRounds();
  void RefreshSizeChanges();

  // The demand that will return to `budget` when the units in flight end.
  int GetInFlightDemand(const std::string& budget) {
    return in_flight_demand_[budget];
  }
  // Whether no unit is in flight that could change what the budgets allow.
  bool IsIdle() const;
  // The unit that is rebalancing, and so has exclusive use of free capacity.
  const UnitState* rebalancing_unit() const { return rebalancing_unit_; }

 private:
  struct Hold {
    std::vector<NodeId> nodes;  // Held in the ledger.
    int record_node_count = 0;  // When the hold was last applied.
    BudgetUsages usages;        // At admission; cleared if the unit fails.
  };

  void ApplyHold(const UnitState& unit);
  void ReserveSizeChange(const UnitState& unit);
  void SetWaiting(const UnitState& unit, bool is_waiting);

  const Context& context_;
  AdmissionQueue& queue_;
  absl::btree_map<int, Hold> holds_;  // By unit index.
  absl::btree_set<int> upgrading_;    // The keys of those that have an upgrade.
  absl::btree_set<int> stale_rounds_;
  absl::flat_hash_map<std::string, int> in_flight_demand_;
  const UnitState* rebalancing_unit_ = nullptr;
};

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_BUDGET_HOLDS_H_
