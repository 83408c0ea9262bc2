#ifndef HOSTWAVE_LIB_RUNNER_CONTEXT_H_
#define HOSTWAVE_LIB_RUNNER_CONTEXT_H_

#include <string>

#include "base/times.h"
#include "hostwave/run.h"
#include "policy/calendar.h"
#include "runner/action_dispatcher.h"
#include "runner/job_suspension_registry.h"
#include "runner/operation_cache.h"
#include "runner/uncordon_throttle.h"

namespace hostwave::run {

// The parameters of a run. Only the Runner changes them.
struct RunSettings {
  std::string name;
  RunnerOptions options;
  Calendar calendar;
  absl::Time plan_time;
  bool is_aborting = false;
};

// References to the services that workflows and admission use. The Runner owns
// them.
struct Context {
  absl::Time now() const { return cluster.now(); }
  const Fleet& fleet() const { return cluster.fleet(); }
  LiveLedger& ledger() const { return cluster.ledger(); }
  const Workloads& workloads() const { return ledger().workloads(); }
  const v1::Policy& policy() const { return ledger().rules().policy(); }
  absl::Duration drain_timeout() const {
    return FromProto(policy().run().drain_timeout());
  }
  absl::Duration return_timeout() const {
    return FromProto(policy().run().return_timeout());
  }

  const RunSettings& run;
  const ClusterView& cluster;
  UnitStore& units;
  WorkQueue& queue;
  EventSink& events;
  ActionDispatcher& actions;
  OperationCache& operations;
  JobSuspensionRegistry& jobs;
  UncordonThrottle& uncordon_throttle;
};

// Sets the phase, resets the unit's timeout and actions, and enqueues it.
void EnterPhase(const Context& context, UnitState& unit, v1::Unit::Phase phase);
// Sets the outcome, and enters RELEASING.
void FinishUnit(const Context& context, UnitState& unit,
                v1::Unit::Outcome outcome);
// Releases a unit that has done nothing irreversible, to be admitted again.
void RequeueUnit(const Context& context, UnitState& unit,
                 const std::string& reason);
// The message is the concatenation of `parts`. The unit keeps its phase and its
// holds. No effect if it has already failed.
void FailUnit(const Context& context, UnitState& unit, const auto&... parts) {
  if (unit.is_failed()) return;
  const std::string reason = absl::StrCat(parts...);
  context.units.Mutate(unit).set_outcome(v1::Unit::FAILED);
  context.units.Mutate(unit).set_message(reason);
  context.events.Emit(unit, v1::RunEvent::FAILURE, "failed: " + reason);
}

// Returns true if `timeout` has elapsed since `unit.timeout_start` and no
// action is in flight. If it has not elapsed, sets the unit's timer to then.
bool HasTimedOut(const Context& context, const UnitState& unit,
                 absl::Duration timeout);
// Fails with `reason`, the elapsed time and the last retry message, if any.
void FailIfTimedOut(const Context& context, UnitState& unit,
                    absl::Duration timeout, const std::string& reason);

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_CONTEXT_H_
