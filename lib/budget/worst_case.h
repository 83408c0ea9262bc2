#ifndef HOSTWAVE_LIB_BUDGET_WORST_CASE_H_
#define HOSTWAVE_LIB_BUDGET_WORST_CASE_H_

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "base/demand.h"
#include "budget/budget_tracker.h"

namespace hostwave {

// The demand of a pool upgrade in which GKE chooses the nodes that are down,
// from the state of `tracker` at construction.
class WorstCase {
 public:
  // `moved_pods` leave the pool before the upgrade.
  WorstCase(const BudgetTracker& tracker, absl::Span<const NodeId> pool,
            const PodSet& moved_pods = {});

  // For each budget, the maximum demand of any `count` nodes, plus that of the
  // training gangs, which are suspended for the entire upgrade.
  Demand ComputeDemand(int count) const;
  // The pods of those gangs, and `moved_pods`.
  const PodSet& excluded_pods() const { return excluded_pods_; }

 private:
  PodSet excluded_pods_;
  Demand pool_demand_;
  Demand demand_without_jobs_;
  // For each budget, the demand of each node, in descending order.
  absl::flat_hash_map<BudgetId, std::vector<int>> node_amounts_;
};

// The duration of one round of a stepped surge, until its pods serve again.
absl::Duration ComputeRoundDuration(const v1::Policy& policy);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_BUDGET_WORST_CASE_H_
