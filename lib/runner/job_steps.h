#ifndef HOSTWAVE_LIB_RUNNER_JOB_STEPS_H_
#define HOSTWAVE_LIB_RUNNER_JOB_STEPS_H_

#include "runner/context.h"

// The shared steps that suspend and resume jobs. Each is idempotent.

namespace hostwave::run {

// The workload of `pod`, which must have one.
const Workload& GetWorkload(const Context& context, PodId pod);
// Whether `pod` is stopped by suspending its job, rather than by an eviction.
bool IsSuspendable(const Context& context, PodId pod);
// Holds and suspends the job of `pod`. Returns false if its budgets do not
// allow that now. Fails the unit if the suspension is refused or reverted.
bool SuspendJob(const Context& context, UnitState& unit, PodId pod);
// Releases the unit's jobs, and resumes those that no other unit holds. Returns
// true once it holds none.
bool ReleaseJobs(const Context& context, UnitState& unit);

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_JOB_STEPS_H_
