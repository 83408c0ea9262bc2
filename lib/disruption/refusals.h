#ifndef HOSTWAVE_LIB_DISRUPTION_REFUSALS_H_
#define HOSTWAVE_LIB_DISRUPTION_REFUSALS_H_

#include <optional>
#include <string>

#include "absl/types/span.h"
#include "budget/budget_tracker.h"
#include "hostwave/v1/budget.pb.h"

namespace hostwave {

// Builds refusals: why nodes may not go down, and the smallest fix.

v1::Refusal CreateRefusal(const Fleet& fleet, absl::Span<const NodeId> nodes,
                          v1::Reason reason, std::string message,
                          std::string fix, bool permanent = true);

// "node a", "the unit of 4 nodes (a, b and 2 more)"
std::string FormatNodes(const Fleet& fleet, absl::Span<const NodeId> nodes);

// Why `pod` may not be stopped, allowances aside. The refusal lists no nodes.
std::optional<v1::Refusal> FindPodBlocker(const BudgetTracker& tracker,
                                          PodId pod);

// The same for the first such pod on `nodes`, by name.
std::optional<v1::Refusal> FindFirstBlocker(const BudgetTracker& tracker,
                                            absl::Span<const NodeId> nodes,
                                            const PodSet& exempt_pods = {});

// The entry of `demand` that exceeds its budget's allowance, if any. Prefers
// one that also exceeds the budget's limit, and then the first by name.
std::optional<BudgetDemand> FindExcess(const BudgetTracker& tracker,
                                       const Demand& demand);

// Whether pods are relocated to free capacity, so that adding a node is a fix.
enum class RelocationMode { kPlanned, kNever };

// If `nodes` is empty, the message is about stopping one pod.
v1::Refusal RefuseBudgetDemand(const BudgetTracker& tracker,
                               absl::Span<const NodeId> nodes,
                               BudgetDemand entry,
                               RelocationMode moves = RelocationMode::kPlanned);
// The same for a `demand` in which FindExcess finds an entry. The fix covers
// each exceeded budget.
v1::Refusal RefuseDemand(const BudgetTracker& tracker,
                         absl::Span<const NodeId> nodes, Demand demand,
                         RelocationMode moves = RelocationMode::kPlanned);

// The smallest change that lets a budget allow `amount`.
std::string DescribeBudgetFix(const BudgetTracker& tracker, BudgetId budget,
                              int amount);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_DISRUPTION_REFUSALS_H_
