#ifndef HOSTWAVE_LIB_DISRUPTION_RELOCATION_H_
#define HOSTWAVE_LIB_DISRUPTION_RELOCATION_H_

#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "budget/budget_tracker.h"
#include "hostwave/fleet.h"
#include "placement/capacity_index.h"

namespace hostwave {

enum class PlacementCertainty {
  kGuaranteed,  // Relocations that a plan may depend on.
  // Relocations to attempt one at a time, within the budgets: also of complete
  // multi-node replicas, of a job's independent pods, and of pods with
  // unmodeled placement constraints.
  kBestEffort,
};

// The free capacity of `node` without `removed_pods`. Nullopt if it is down, is
// cordoned, has no pod data or, for kGuaranteed, runs an `unaccountable` pod.
std::optional<Resources> ComputeFreeCapacity(
    const BudgetTracker& tracker, NodeId node, const PodSet& removed_pods = {},
    PlacementCertainty certainty = PlacementCertainty::kGuaranteed);

// Whether a pod could be replaced elsewhere before its node goes down.
bool CanMove(const BudgetTracker& tracker, PodId pod,
             PlacementCertainty certainty = PlacementCertainty::kGuaranteed);

// The pods that leave `nodes` with `pod`: itself, or its gang's pods on them,
// sorted by name. Empty unless all of them can move.
std::vector<PodId> ListCoMovingPods(const BudgetTracker& tracker, PodId pod,
                                    absl::Span<const NodeId> nodes,
                                    PlacementCertainty certainty);

// Moves pods from `nodes` into `capacity`, guaranteed and small ones first,
// until `demand` is within `slack` for every budget, and subtracts their demand
// from `demand`. A pod moves only if its own demand is within `allowance`. On
// failure, returns nullopt and changes nothing.
std::optional<std::vector<PodMove>> PlanRelocations(
    const BudgetTracker& tracker, absl::Span<const NodeId> nodes,
    const PodSet& exempt_pods, absl::FunctionRef<int(BudgetId)> allowance,
    absl::FunctionRef<int(BudgetId)> slack, CapacityIndex& capacity,
    Demand& demand,
    PlacementCertainty certainty = PlacementCertainty::kGuaranteed);

v1::Move ToProto(const Fleet& fleet, const PodMove& move);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_DISRUPTION_RELOCATION_H_
