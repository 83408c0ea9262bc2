#ifndef HOSTWAVE_LIB_RUNNER_WORKFLOWS_REBALANCE_H_
#define HOSTWAVE_LIB_RUNNER_WORKFLOWS_REBALANCE_H_

#include <string>

#include "absl/container/flat_hash_set.h"
#include "runner/context.h"

namespace hostwave::run {

// Moves pods off nodes that hold more of a budget than it allows, before their
// unit starts: one node in each attempt of the unit. A surge needs this if any
// old node is over budget, since GKE may take any. An outage needs it only if
// there is no free capacity for its moves.
class Rebalance {
 public:
  Rebalance(const Context& context, const v1::Plan& plan);

  // Writes the node and moves of an attempt to the waiting unit's record.
  // Returns false if no rebalance would help.
  bool PlanAttempt(UnitState& unit);
  void ResetSearchLimit() { failed_search_count_ = 0; }
  // Whether the attempt stops a pod of a batch job.
  bool StopsJob(const UnitState& unit) const;
  // Replaces the drain. Requeues the unit once the pods have moved.
  void Reconcile(UnitState& unit) const;

 private:
  const Context& context_;
  absl::flat_hash_set<std::string> planned_workloads_;  // Those it may stop.
  int failed_search_count_ = 0;
};

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_WORKFLOWS_REBALANCE_H_
