#include "runner/unit_lifecycle.h"

#include <algorithm>
#include <set>

#include "runner/drain.h"
#include "runner/job_steps.h"
#include "runner/node_steps.h"
#include "runner/records.h"
#include "runner/unit_queries.h"
#include "workload/job_name.h"

namespace hostwave::run {
namespace {

// The jobs that run on the unit's nodes, or that it has suspended, sorted.
std::vector<std::string> ListJobNames(const Context& context,
                                      const UnitState& unit) {
  std::set<std::string> names(
      std::from_range,
      std::views::transform(unit.record().jobs(), FormatJobName));
  for (PodId id : ViewPods(context.fleet(), ListNodes(context.fleet(), unit))) {
    const PodClassification& pod = context.workloads().pod(id);
    if (pod.live() && !pod.replica) names.insert(GetWorkload(context, id).name);
  }
  return {names.begin(), names.end()};
}

// Returns true if the hook is disabled or has succeeded.
bool RunHook(const Context& context, UnitState& unit, HookCall::Kind kind) {
  const RunnerOptions& options = context.run.options;
  const bool is_before = kind == HookCall::Kind::kBeforeDrain;
  if (!(is_before ? options.call_before_drain : options.call_after_return))
    return true;
  const v1::ActionResult* result = context.actions.CallHook(
      unit, MakeAttemptKey(unit, is_before ? "before-drain" : "after-return"),
      [&](HookCall& call) {
        call.kind = kind;
        call.nodes = ListNodeNames(unit.record());
        call.jobs = ListJobNames(context, unit);
      });
  if (result != nullptr && !IsSuccess(*result)) {
    FailUnit(context, unit, "the hook ",
             is_before ? "before the drain" : "after the return",
             " failed: ", result->message());
  }
  return result != nullptr && IsSuccess(*result);
}

void ReconcileCordoning(const Context& context, Workflows& workflows,
                        UnitState& unit) {
  // The reason for the admission may have ended while the process was down.
  const Fleet& fleet = context.fleet();
  if (!SummarizeEvents(fleet, unit).any() && !NeedsUpgrade(fleet, unit))
    return FinishUnit(context, unit, workflows.maintenance.GetOutcome(unit));
  if (!CordonNodes(context, unit)) return;
  const bool must_prepare =
      !unit.is_rebalancing() || workflows.rebalance.StopsJob(unit);
  EnterPhase(context, unit,
             must_prepare ? v1::Unit::PREPARING : v1::Unit::DRAINING);
}

void ReconcilePreparing(const Context& context, UnitState& unit) {
  const Fleet& fleet = context.fleet();
  const auto is_job_pod = [&](PodId id) {
    const PodKind kind = context.workloads().pod(id).kind;
    return kind == PodKind::kBatch || kind == PodKind::kFragile;
  };
  absl::Time deadline = FromProto(unit.record().phase_start()) +
                        FromProto(context.policy().run().wait_for_jobs());
  if (unit.in_service()) {
    TaintOldNodes(context, unit);
  } else if (context.now() < deadline &&
             std::ranges::any_of(ViewPods(fleet, ListNodes(fleet, unit)),
                                 is_job_pod)) {
    // Jobs are stopped in time for Google's start, regardless of wait_for_jobs.
    const StartTime start =
        ComputeStartTime(context, unit, SummarizeEvents(fleet, unit), deadline,
                         absl::ZeroDuration());
    deadline = std::min(deadline, start.time);
    if (context.now() < deadline)
      return context.queue.EnqueueAt(unit, deadline);
  }
  if (RunHook(context, unit, HookCall::Kind::kBeforeDrain))
    EnterPhase(context, unit, v1::Unit::DRAINING);
}

void ReconcileChecking(const Context& context, UnitState& unit) {
  if (!RunHook(context, unit, HookCall::Kind::kAfterReturn)) return;
  const v1::Unit::Outcome outcome = unit.record().outcome();
  FinishUnit(context, unit,
             outcome == v1::Unit::NONE ? v1::Unit::SUCCEEDED : outcome);
}

void ReconcileReleasing(const Context& context, Workflows& workflows,
                        UnitState& unit) {
  if (!AcquireUncordonSlot(context, unit)) return;
  // After a rebalance the unit is admitted next, and would suspend them again.
  const bool keeps_jobs = unit.is_rebalancing() && !unit.is_inherited &&
                          unit.record().outcome() == v1::Unit::NONE;
  // Jobs are resumed last, so that their nodes are already schedulable.
  if (!workflows.maintenance.WithdrawTriggers(unit) ||
      !ReleaseNodes(context, unit) ||
      !(keeps_jobs || ReleaseJobs(context, unit))) {
    if (!unit.is_failed())
      FailIfTimedOut(context, unit, context.drain_timeout(), "not released");
    return;
  }
  v1::Unit& record = context.units.Mutate(unit);
  unit.arrival_counts.clear();
  record.clear_marked();
  record.clear_moves();
  record.clear_crowded_node();
  record.clear_surplus_left();
  record.clear_displaced();
  record.clear_closed_nodes();
  if (record.outcome() == v1::Unit::NONE) {
    record.clear_start();
    if (!unit.is_inherited) {
      record.set_attempt(record.attempt() + 1);
      return EnterPhase(context, unit, v1::Unit::WAITING);
    }
    record.set_outcome(v1::Unit::SUPERSEDED);
  }
  *record.mutable_end() = ToProto(context.now());
  record.clear_message();
  const bool is_overdue =
      record.has_start() && context.now() > context.run.calendar.deadline();
  if (is_overdue && !record.late())
    context.events.Emit(unit, v1::RunEvent::LATE, "ended after the deadline");
  record.set_late(is_overdue || unit.missed_due_time);
  EnterPhase(context, unit, v1::Unit::DONE);
}

// Returns false if the unit's phase must continue in spite of the abort.
bool AbortUnit(const Context& context, HostMaintenance& maintenance,
               UnitState& unit) {
  if (unit.phase() == v1::Unit::UPGRADING) return false;
  if (unit.phase() == v1::Unit::RELEASING) {
    if (unit.record().outcome() == v1::Unit::NONE)
      context.units.Mutate(unit).set_outcome(v1::Unit::ABORTED);
    return false;
  }
  if (!maintenance.WithdrawTriggers(unit)) {
    FailIfTimedOut(context, unit, context.drain_timeout(),
                   "a trigger is not withdrawn");
  } else if (maintenance.IsOutageImminent(unit)) {
    context.units.Mutate(unit).set_message(
        "stays cordoned, since its hosts are about to go down; abort again "
        "once they have");
  } else if (unit.is_held() &&
             std::ranges::any_of(unit.record().upgrades(), IsChangingPool)) {
    // An upgrade went back to drain a node, and left its pool partly changed.
    EnterPhase(context, unit, v1::Unit::UPGRADING);
  } else {
    FinishUnit(context, unit, v1::Unit::ABORTED);
  }
  return true;
}

}  // namespace

void ReconcileUnit(const Context& context, Workflows& workflows,
                   UnitState& unit) {
  if (unit.is_done() || context.actions.HasInFlight(unit)) return;
  // A host may still return after its timeout.
  if (unit.is_failed() && unit.phase() != v1::Unit::AWAY) return;
  if (context.run.is_aborting && !unit.is_failed() &&
      AbortUnit(context, workflows.maintenance, unit))
    return;
  switch (unit.phase()) {
    case v1::Unit::CORDONING:
      return ReconcileCordoning(context, workflows, unit);
    case v1::Unit::PREPARING:
      return ReconcilePreparing(context, unit);
    case v1::Unit::DRAINING:
      return unit.is_rebalancing() ? workflows.rebalance.Reconcile(unit)
                                   : DrainUnit(context, unit);
    case v1::Unit::TRIGGERING:
      return workflows.maintenance.Trigger(unit);
    case v1::Unit::AWAY:
      return workflows.maintenance.AwaitReturn(unit);
    case v1::Unit::UPGRADING:
      return workflows.upgrader.Reconcile(unit);
    case v1::Unit::CHECKING:
      return ReconcileChecking(context, unit);
    case v1::Unit::RELEASING:
      return ReconcileReleasing(context, workflows, unit);
    default:
      return;
  }
}

}  // namespace hostwave::run
