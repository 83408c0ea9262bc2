#ifndef HOSTWAVE_LIB_RUNNER_DRAIN_H_
#define HOSTWAVE_LIB_RUNNER_DRAIN_H_

#include <string>
#include <vector>

#include "runner/context.h"

// The shared step that stops pods as fast as their budgets allow.

namespace hostwave::run {

// Reconciles the DRAINING phase. For a unit in service it stops only the gangs
// that can be suspended; GKE evicts the other pods.
void DrainUnit(const Context& context, UnitState& unit);
// Evicts `pods` one at a time, and stops `displaced` to free capacity for them.
// On a timeout, requeues the unit with `timeout_reason`.
void RelocatePods(const Context& context, UnitState& unit,
                  const std::vector<PodId>& pods,
                  const std::vector<PodId>& displaced,
                  const std::string& timeout_reason);
// The pods that DrainUnit has yet to stop, by name. Those that are not Ready
// come first: a PDB may allow their eviction only while its other pods are up.
std::vector<PodId> ListPodsToDrain(const Context& context,
                                   const UnitState& unit);
// Whether `node` is cordoned and has no pod left to stop.
bool IsDrained(const Context& context, NodeId node);

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_DRAIN_H_
