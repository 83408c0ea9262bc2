#ifndef HOSTWAVE_LIB_RUNNER_UNIT_LIFECYCLE_H_
#define HOSTWAVE_LIB_RUNNER_UNIT_LIFECYCLE_H_

#include "runner/context.h"
#include "runner/workflows/host_maintenance.h"
#include "runner/workflows/pool_upgrader.h"
#include "runner/workflows/rebalance.h"

namespace hostwave::run {

// Each workflow keeps its own in-memory state. One unit can pass through all.
struct Workflows {
  HostMaintenance maintenance;
  Rebalance rebalance;
  PoolUpgrader upgrader;
};

// Runs the shared step or the workflow for the unit's phase, unless an action
// is in flight. It is level-triggered: a phase recomputes what is left to do,
// so a retry or a resume needs no code of its own, and an action is sent again
// only while its preconditions hold.
void ReconcileUnit(const Context& context, Workflows& workflows,
                   UnitState& unit);

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_UNIT_LIFECYCLE_H_
