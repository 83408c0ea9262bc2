#ifndef HOSTWAVE_LIB_RUNNER_SPLITTING_H_
#define HOSTWAVE_LIB_RUNNER_SPLITTING_H_

#include "runner/context.h"

namespace hostwave::run {

// A plan joins the nodes of a gang into one unit. By its admission the gang may
// have moved and other pods arrived, so that no budget lets the nodes go down
// together. If one part of the unit could start now, makes each part a unit and
// returns true. Parts that still share a job start together if budgets allow.
bool TrySplitUnit(const Context& context, UnitState& unit);

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_SPLITTING_H_
