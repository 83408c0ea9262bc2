#ifndef HOSTWAVE_LIB_RUNNER_NODE_STEPS_H_
#define HOSTWAVE_LIB_RUNNER_NODE_STEPS_H_

#include "runner/context.h"

// The shared steps that cordon, taint and uncordon nodes. Each is idempotent.

namespace hostwave::run {

// Cordons the unit's nodes, or only those that its rebalance needs. Returns
// true once every cordon is observed. Fails the unit on a refusal or a timeout.
bool CordonNodes(const Context& context, UnitState& unit);
// Adds the soft taint that steers new pods away from `nodes`.
void TaintNodes(const Context& context, UnitState& unit,
                absl::Span<const NodeId> nodes);
// Taints the old nodes of a pool in service, so that the pods that GKE evicts
// move only once. Untaints upgraded nodes that have kept their Node object.
void TaintOldNodes(const Context& context, UnitState& unit);
// Sends the action that removes the run's cordon and taint from `node`.
const v1::ActionResult* SendRelease(const Context& context,
                                    const UnitState& unit,
                                    const std::string& key, const Node& node);
// Whether the UncordonThrottle lets the unit release its nodes now.
bool AcquireUncordonSlot(const Context& context, const UnitState& unit);
// Releases the unit's nodes, except those that another unit holds. Returns true
// once all are released. Fails the unit on a refusal.
bool ReleaseNodes(const Context& context, UnitState& unit);

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_NODE_STEPS_H_
