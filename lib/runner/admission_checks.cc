#include "runner/admission_checks.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "budget/budget_tracker.h"
#include "budget/worst_case.h"

namespace hostwave::run {
namespace {

// Attempts that the budgets may block, until the run is resumed.
constexpr int kMaxBlockedAttempts = 3;

// How much longer the unit's drain takes because its nodes hold more of a
// budget than that allows, so that pods must leave in batches.
absl::Duration ComputeRateLimitDelay(const Context& context,
                                     const UnitState& unit) {
  const Fleet& fleet = context.fleet();
  const BudgetTracker& budgets = context.ledger().budgets();
  const std::vector<NodeId> nodes = ListNodes(fleet, unit);
  // An OrderedReady StatefulSet re-creates its pods one at a time.
  const bool is_ordered = std::ranges::any_of(
      ViewPods(fleet, nodes),
      [&](PodId pod) { return budgets.workloads().IsOrdered(pod); });
  int wait_count = 0;
  for (const auto [budget, amount] : budgets.ComputeDemand(nodes)) {
    if (budgets[budget].counts_nodes()) continue;
    const int limit = std::max(budgets.GetLimit(budget), 1);
    wait_count = std::max(wait_count,
                          is_ordered ? amount - limit : (amount - 1) / limit);
  }
  return wait_count *
         (GetMaxGracePeriod(fleet, unit) + GetRecoveryTime(context.policy()));
}

void WarnIfLate(const Context& context, UnitState& unit, absl::Time due,
                absl::Time start) {
  const absl::Time deadline = context.run.calendar.deadline();
  const absl::Time late_start =
      deadline - unit.schedule.duration + absl::Minutes(1);
  context.queue.EnqueueAt(unit, due);
  context.queue.EnqueueAt(unit, late_start);
  const auto mark_late = [&](const char* message, absl::Time time) {
    context.units.Mutate(unit).set_late(true);
    context.events.Emit(unit, v1::RunEvent::LATE,
                        message + FormatTimestamp(time));
  };
  // An event that was already overdue at plan time does not make the run late.
  if (context.now() >= due && due > context.run.plan_time &&
      !unit.missed_due_time) {
    unit.missed_due_time = true;
    mark_late("not drained by Google's start time, ", due);
  } else if (start >= late_start && !unit.record().late()) {
    mark_late("is not expected to end by the deadline, ", deadline);
  }
}

absl::Time GetDeadline(const Context& context,
                       const MaintenanceEvents& events) {
  return std::min(events.due, context.run.calendar.deadline());
}

}  // namespace

void AdmissionChecks::SetGate(bool is_open) {
  if (std::exchange(is_gate_open_, is_open) || !is_open) return;
  for (const UnitState& unit : context_.units) {
    if (unit.is_waiting()) context_.queue.Enqueue(unit.index);
  }
}

bool AdmissionChecks::CheckReady(UnitState& unit) {
  const Fleet& fleet = context_.fleet();
  queue_.Deactivate(unit);
  const absl::Time run_start = std::min(
      context_.run.calendar.start(), FromProto(unit.record().planned_start()));
  if (context_.now() < run_start) {
    queue_.Schedule(unit, run_start,
                    "the run starts at " + FormatTimestamp(run_start));
    return false;
  }
  if (!CheckPredecessors(unit)) return false;
  AddNewNodes(context_, unit);
  // A stepped surge that has begun needs time for its next round only.
  if (unit.in_service() && unit.record().upgrades(0).round_count() > 0)
    unit.schedule.duration = GetMaxGracePeriod(fleet, unit) +
                             ComputeRoundDuration(context_.policy());
  const MaintenanceEvents events = SummarizeEvents(fleet, unit);
  if (!events.any() && !NeedsUpgrade(fleet, unit)) {
    FinishUnit(context_, unit, workflows_.maintenance.GetOutcome(unit));
    return false;
  }
  const std::string& own_node = context_.run.options.own_node;
  if (std::ranges::contains(context_.units.FindByNode(own_node), &unit)) {
    context_.units.Mutate(unit, Persist::kWithNextWrite)
        .set_message("the run itself is on " + own_node);
    return false;
  }
  if (!CheckStartTime(unit, events)) return false;
  if (const std::optional<std::string> blocker = FindBlocker(unit, events))
    return Block(unit, *blocker);
  // A pod that may not be stopped is awaited until the deadline.
  const absl::Time deadline = GetDeadline(context_, events);
  if (unit.schedule.waits_for_pods && context_.now() < deadline &&
      deadline != absl::InfiniteFuture())
    queue_.SetTimer(unit, deadline);
  if (!is_gate_open_ || context_.actions.HasInFlight(unit)) return false;
  queue_.MarkReady(unit);
  return true;
}

bool AdmissionChecks::CheckPredecessors(UnitState& unit) {
  std::vector<int>& predecessors = unit.schedule.predecessors;
  for (; !predecessors.empty(); predecessors.pop_back()) {
    const UnitState& predecessor = context_.units[predecessors.back()];
    if (predecessor.is_done()) continue;
    queue_.Wait(unit, AdmissionState::kInactive,
                "comes after " + predecessor.id());
    return false;
  }
  return true;
}

bool AdmissionChecks::CheckStartTime(UnitState& unit,
                                     const MaintenanceEvents& events) {
  const Fleet& fleet = context_.fleet();
  const Calendar& calendar = context_.run.calendar;
  const absl::Time now = context_.now();
  const absl::Time planned_start = FromProto(unit.record().planned_start());
  // Such pods are stopped only at the last safe time.
  const auto is_awaited = [&](PodId id) {
    return context_.workloads().pod(id).awaited;
  };
  const bool has_awaited_pods =
      unit.schedule.when_idle &&
      std::ranges::any_of(ViewPods(fleet, ListNodes(fleet, unit)), is_awaited);
  if (has_awaited_pods && !events.has_begun &&
      GetDeadline(context_, events) == absl::InfiniteFuture()) {
    return Block(
        unit,
        "its jobs have not ended, and no deadline requires stopping them");
  }
  if (events.is_fixed || calendar.is_restricted())
    unit.rate_limit_delay = ComputeRateLimitDelay(context_, unit);
  const bool awaits_jobs = has_awaited_pods && now < planned_start;
  const StartTime start = ComputeStartTime(
      context_, unit, events,
      std::max(calendar.start(), awaits_jobs ? planned_start : now),
      unit.schedule.duration);
  if (start.time == absl::InfiniteFuture()) {
    return Block(unit,
                 events.is_fixed
                     ? "its event cannot be triggered, and has no start time"
                     : "no window is long enough");
  }
  WarnIfLate(context_, unit, events.due, std::max(now, start.time));
  const bool is_urgent =
      awaits_jobs || events.due < planned_start + unit.schedule.duration;
  queue_.SetStart(unit, start, is_urgent && !start.is_forced);
  if (start.time <= now) return true;
  queue_.TrackForcedStart(unit);
  queue_.Schedule(unit, start.time,
                  absl::StrCat(start.is_forced ? "waits for Google"
                               : awaits_jobs   ? "waits for its jobs"
                                               : "waits for a window",
                               " until ", FormatTimestamp(start.time)));
  return false;
}

// A reason not to start the unit that no budget accounts for.
std::optional<std::string> AdmissionChecks::FindBlocker(
    const UnitState& unit, const MaintenanceEvents& events) {
  const Fleet& fleet = context_.fleet();
  const bool is_forced = queue_.GetEntry(unit).start.is_forced;
  if (std::ssize(unit.blockers()) >= kMaxBlockedAttempts && !events.has_begun)
    return unit.blockers().back();
  if (holds_.rebalancing_unit() != nullptr && !is_forced)
    return holds_.rebalancing_unit()->id() +
           " is rebalancing and needs the free capacity";
  for (NodeId id : ListNodes(fleet, unit)) {
    const Node& node = fleet.node(id);
    if (context_.ledger().rules().IsSkipped(node))
      return "the policy skips " + node.name;
    if (!node.held_by.empty() && node.held_by != context_.run.name)
      return absl::StrCat(node.name, " is held by run ", node.held_by);
    for (const UnitState* other : context_.units.FindByNode(node.name)) {
      if (other->is_held())
        return absl::StrCat(node.name, " is held by ", other->id());
    }
  }
  for (const v1::UpgradeProgress& state : unit.record().upgrades()) {
    // A cordon would hide that GKE is taking a node that was not named.
    const std::string& pool = state.upgrade().pool();
    if (is_forced || !workflows_.upgrader.IsProbingPerNode(pool)) continue;
    context_.queue.Subscribe(unit, PoolTopic(pool));
    return "the first per-node upgrade of its pool has not ended";
  }
  if (unit.in_service()) {
    if (const Pod* pod = FindPodLostByUpgrade(context_, unit))
      return "the upgrade would lose pod " + QualifyName(*pod);
  }
  return is_forced ? std::nullopt : FindSubBlockBlocker(fleet, unit);
}

// A node that someone else has cordoned takes no pod back, so its replicas may
// use up a budget permanently. It goes last, unless its deadline is near.
bool AdmissionChecks::TryDefer(UnitState& unit) {
  const AdmissionQueue::Entry& entry = queue_.GetEntry(unit);
  if (entry.start.is_forced || !entry.may_defer || unit.in_service())
    return false;
  const Fleet& fleet = context_.fleet();
  const auto is_accelerator_replica = [&](PodId pod) {
    return context_.workloads().pod(pod).replica &&
           fleet.pod(pod).wants_accelerator();
  };
  if (std::ranges::none_of(ListNodes(fleet, unit), [&](NodeId id) {
        return fleet.node(id).cordoned &&
               std::ranges::any_of(fleet.PodsOn(id), is_accelerator_replica);
      })) {
    return false;
  }
  // Early enough to wait for one other unit, and still end in time.
  const absl::Time latest_start =
      GetDeadline(context_, SummarizeEvents(fleet, unit)) -
      2 * unit.schedule.duration;
  if (context_.now() >= latest_start) return false;
  context_.queue.EnqueueAt(unit, latest_start);
  queue_.Wait(unit, AdmissionState::kDeferred,
              "deferred, since it is externally cordoned");
  return true;
}

}  // namespace hostwave::run
