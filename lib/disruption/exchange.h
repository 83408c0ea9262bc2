#ifndef HOSTWAVE_LIB_DISRUPTION_EXCHANGE_H_
#define HOSTWAVE_LIB_DISRUPTION_EXCHANGE_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/types/span.h"
#include "hostwave/fleet.h"
#include "workload/workloads.h"

namespace hostwave {

class BudgetTracker;

// Nodes that go down together, and whose demand exceeds a budget's allowance.
struct OverBudgetNodeSet {
  std::vector<NodeId> nodes;
  // Other nodes, on which capacity may be freed.
  std::vector<NodeId> partner_nodes;
  // The names of the workloads whose serving pods may be evicted to free it.
  const absl::flat_hash_set<std::string>& evictable_workloads;
  // Gangs that are about to be suspended regardless.
  absl::flat_hash_set<GangId> stopping_gangs;
};

// A swap: replicas take the capacity of `displaced` pods on a partner node,
// which move to the vacated or other free capacity. The replicas are on the
// over-budget nodes, or one is unscheduled and so uses up their allowance.
struct Exchange {
  std::vector<PodId> outgoing_pods;  // Empty for an unscheduled replica.
  std::vector<PodId> displaced;      // Empty if the capacity is already free.
  int excess_reduction = 0;  // The decrease of demand above the allowances.
};

// The exchange that displaces the fewest pods, for the first workload that has
// one. The displaced pods and one replica fit the allowances together, and no
// displaced pod would exceed a budget if it were scheduled on `source.nodes`.
std::optional<Exchange> FindExchange(const BudgetTracker& tracker,
                                     const OverBudgetNodeSet& source,
                                     absl::Span<const PodId> unscheduled);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_DISRUPTION_EXCHANGE_H_
