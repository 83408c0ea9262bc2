#ifndef HOSTWAVE_LIB_PLANNER_UPGRADES_H_
#define HOSTWAVE_LIB_PLANNER_UPGRADES_H_

#include <string>
#include <vector>

#include "planner/planning_input.h"
#include "planner/stages.h"
#include "planner/unit.h"

namespace hostwave {

// The selected pools that need and permit an upgrade, with their versions.
std::vector<PoolUpgrade> FindUpgrades(const PlanningInput& input,
                                      Diagnostics& diagnostics);

// Whether the strategy or hardware of the pool takes all its nodes down at
// once.
bool IsUpgradedInOneOutage(const PlanningInput& input,
                           const PodExemptions& exemptions,
                           const PoolUpgrade& upgrade);

// Puts each outdated node of a pool that is upgraded per node in a unit.
void AddPerNodeUpgrades(const PlanningInput& input, UnitSet& unit_set,
                        Diagnostics& diagnostics);

// Merges each pool that is upgraded in one outage, and forms the parallel sets.
void ApplyPoolStrategies(const PlanningInput& input, UnitSet& unit_set,
                         Diagnostics& diagnostics);

// Sets the widest surge that the pool permits, and returns its round count.
int SetWidestSurge(const PlanningInput& input, PoolUpgrade& upgrade,
                   std::string why, Diagnostics& diagnostics);

// Sets the method and duration for a pool whose nodes are all down.
void ChooseDrainedPoolMethod(const PlanningInput& input, PoolUpgrade& upgrade,
                             Diagnostics& diagnostics);

// A refusal if any node of `upgrade` is blocked or under maintenance.
std::optional<v1::Refusal> RefuseUnmaintainedNodes(
    const PlanningInput& input, const PoolUpgrade& upgrade,
    const Diagnostics& diagnostics);

// Sets the width and start of each stepped surge, and blocks each upgrade that
// cannot be done.
void ScheduleSteppedSurges(const PlanningInput& input, Schedule& schedule,
                           Diagnostics& diagnostics);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_PLANNER_UPGRADES_H_
