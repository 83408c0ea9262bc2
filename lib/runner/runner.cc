#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"
#include "hostwave/plan.h"
#include "hostwave/run.h"
#include "runner/admission.h"
#include "runner/cluster_watcher.h"
#include "runner/node_steps.h"
#include "runner/records.h"
#include "runner/unit_loader.h"

namespace hostwave {
namespace {

using run::UnitState;

// The `node_count` of AdmissionQueue::Sweep, with and without units in flight.
constexpr int kBusySweepNodes = 16;
constexpr int kIdleSweepNodes = 256;

absl::Status CheckVersion(absl::string_view subject, int version,
                          int max_version) {
  if (version <= max_version) return absl::OkStatus();
  return Invalid(subject, " has format version ", version,
                 ", and this hostwave reads up to ", max_version);
}

absl::Status CheckNoRecreation(const run::UnitStore& units) {
  for (const UnitState& unit : units) {
    if (!unit.is_pending()) continue;
    for (const v1::UpgradeProgress& state : unit.record().upgrades()) {
      if (state.upgrade().method() == v1::Upgrade::RECREATE &&
          state.step() != v1::UpgradeProgress::CREATE &&
          state.step() != v1::UpgradeProgress::CONFIRM &&
          state.step() != v1::UpgradeProgress::DONE) {
        return absl::FailedPreconditionError(absl::StrCat(
            "the plan deletes and re-creates pool ", state.upgrade().pool(),
            "; if no other tool manages that pool, set allow_recreate"));
      }
    }
  }
  return absl::OkStatus();
}

absl::Status CheckHooks(const v1::Progress& progress,
                        const RunnerOptions& options) {
  if (options.allow_missing_hooks || progress.state() == v1::RUN_SUCCEEDED)
    return absl::OkStatus();
  std::vector<std::string> missing;
  if (progress.before_drain_hook() && !options.call_before_drain)
    missing.emplace_back("before-drain");
  if (progress.after_return_hook() && !options.call_after_return)
    missing.emplace_back("after-return");
  if (missing.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "the run was started with a hook that is now missing (",
      FormatList(missing),
      "); set it again, or set allow_missing_hooks to continue without it"));
}

int CountBlockedNodes(const v1::Plan& plan) {
  absl::flat_hash_set<absl::string_view> names;
  for (const v1::Refusal& refusal : plan.blocked())
    names.insert(refusal.nodes().begin(), refusal.nodes().end());
  return static_cast<int>(names.size());
}

}  // namespace

// Owns the services, workflows and admission, and decides when the run ends.
struct Runner::State {
 public:
  State(run::RunSettings settings, run::UnitStore units, Rules rules,
        const v1::Plan& plan, v1::Progress progress)
      : run_(std::move(settings)),
        units_(std::move(units)),
        workflows_{run::HostMaintenance(context_),
                   {context_, plan},
                   run::PoolUpgrader(context_)},
        watcher_(context_, cluster_, admission_queue_, holds_, std::move(rules),
                 plan, progress),
        header_(std::move(progress)) {
    for (const UnitState& unit : units_) {
      if (unit.is_done() && unit.record().has_start())
        uncordon_throttle_.RecordUncordon(unit, FromProto(unit.record().end()));
      jobs_.LoadHolds(unit);
    }
    header_.set_format_version(kProgressFormatVersion);
    header_.set_blocked_node_count(CountBlockedNodes(plan));
    header_.clear_availability();
    header_.clear_state();
    header_.clear_why();
  }

  absl::StatusOr<StepResult> Step(Observation observation,
                                  absl::Span<const Answer> responses) {
    const bool is_first = !cluster_.is_synced();
    const bool has_changes = !observation.changes.empty();
    if (observation.blind && !is_first && !disconnected_since_)
      disconnected_since_ = cluster_.now();
    HOSTWAVE_RETURN_IF_ERROR(watcher_.Observe(std::move(observation)));
    if (is_first) BeginRun();
    for (const Answer& response : responses) actions_.Receive(response);
    StepResult step;
    if (cluster_.is_disconnected()) {
      CancelRounds();
    } else {
      if (disconnected_since_) ExtendTimeouts();
      queue_.EnqueueExpired();
      if (has_changes)
        admission_queue_.Sweep(in_flight_.empty() ? kIdleSweepNodes
                                                  : kBusySweepNodes);
      if (!is_finished_) AdvanceRun();
      step.finished = is_finished_;
      step.wake =
          std::min(std::exchange(idle_deadline_, absl::InfiniteFuture()),
                   queue_.GetNextTimer());
    }
    FlushChanges(step.changes);
    actions_.Flush(step);
    step.events = events_.TakeEvents();
    return step;
  }

  void SetPaused(bool is_paused) { is_paused_ = is_paused; }

  void Abort() {
    if (std::exchange(run_.is_aborting, true)) return;
    is_finished_ = false;
    header_.clear_why();
    for (UnitState& unit : units_) {
      queue_.Enqueue(unit.index);
      if (!unit.is_failed()) continue;
      units_.Mutate(unit).clear_outcome();
      actions_.DiscardCompleted(unit);
      workflows_.upgrader.DiscardSessions(unit);
      unit.RestartTimeout(cluster_.now());
    }
  }

  v1::Progress GetProgress() {
    v1::Progress progress = header_;
    for (const UnitState& unit : units_) *progress.add_units() = unit.record();
    watcher_.availability().AppendRecords(progress);
    return progress;
  }

 private:
  bool is_admitting() const { return !is_closing_ && !run_.is_aborting; }
  bool is_busy() const {
    return !in_flight_.empty() || !awaiting_response_.empty();
  }
  bool has_max_failures() const {
    return std::cmp_greater_equal(failed_.size(),
                                  context_.policy().run().max_failures());
  }

  void BeginRun() {
    // An abort calls no hook, and a later resume still needs them.
    if (!run_.is_aborting) {
      header_.set_before_drain_hook(run_.options.call_before_drain);
      header_.set_after_return_hook(run_.options.call_after_return);
    }
    if (!header_.has_start())
      *header_.mutable_start() = ToProto(cluster_.now());
    for (UnitState& unit : units_) {
      unit.RestartTimeout(cluster_.now());
      if (unit.is_waiting() && unit.record().outcome() == v1::Unit::SUPERSEDED)
        EnterPhase(context_, unit, v1::Unit::RELEASING);
      if (!unit.is_done()) units_.MarkDirty(unit);
    }
  }

  // Time without a connection to the cluster counts towards no timeout.
  void ExtendTimeouts() {
    const absl::Duration gap =
        cluster_.now() - *std::exchange(disconnected_since_, {});
    idle_since_ += gap;
    for (UnitState& unit : units_)
      unit.RestartTimeout(unit.timeout_start() + gap);
    workflows_.maintenance.ExtendTimeouts(gap);
  }

  // All that a disconnected runner does: upgrades cancel their operations.
  void CancelRounds() {
    for (const int index : in_flight_) {
      UnitState& unit = units_[index];
      if (unit.phase() == v1::Unit::UPGRADING && !actions_.HasInFlight(unit))
        workflows_.upgrader.Reconcile(unit);
    }
  }

  void AdvanceRun() {
    ProcessQueue();
    if (const auto reason = is_admitting() ? FindEndReason() : std::nullopt) {
      header_.set_why(*reason);
      is_closing_ = true;
      for (int index : waiting_) {
        // The user sees this failure, so a resume may try again.
        run::ResetRebalanceLimit(units_.Mutate(units_[index]));
        queue_.Enqueue(index);
      }
      ProcessQueue();
    }
    if (is_admitting() || is_busy()) return;
    is_finished_ = is_header_dirty_ = true;
    header_.set_state(run_.is_aborting                      ? v1::RUN_ABORTED
                      : waiting_.empty() && failed_.empty() ? v1::RUN_SUCCEEDED
                                                            : v1::RUN_FAILED);
  }

  // Reconciles and admits units until none can do more in this step.
  void ProcessQueue() {
    holds_.RefreshStaleRounds();
    absl::btree_set<int> checked;
    do {
      while (!queue_.empty()) {
        UnitState& unit = units_[queue_.Pop()];
        Reconcile(unit);
        if (unit.is_waiting()) checked.insert(unit.index);
      }
      admission_.SetGate(!is_paused_ && !has_max_failures());
      if (is_admitting()) admission_.AdmitCandidates();
    } while (!queue_.empty());
    if (!is_admitting() || is_paused_ || cluster_.now() < run_.calendar.start())
      return;
    for (int index : checked) {
      UnitState& unit = units_[index];
      // A pool that waits to surge is free capacity for the units before it.
      if (unit.is_waiting() && !unit.in_service())
        TaintNodes(context_, unit, ListNodes(cluster_.fleet(), unit));
      if (actions_.HasInFlight(unit)) awaiting_response_.insert(index);
    }
  }

  void Reconcile(UnitState& unit) {
    const bool was_done = unit.is_done();
    if (!unit.is_waiting() || run_.is_aborting) {
      ReconcileUnit(context_, workflows_, unit);
    } else if (!is_closing_) {
      admission_.Reconcile(unit);
    } else if (!actions_.HasInFlight(unit) &&
               (unit.record().marked() || !unit.record().jobs().empty())) {
      EnterPhase(context_, unit, v1::Unit::RELEASING);
    }
    holds_.Sync(unit);
    const auto update = [&](absl::btree_set<int>& set, bool is_member) {
      is_member ? void(set.insert(unit.index)) : void(set.erase(unit.index));
    };
    // An abort ends without such a unit, and leaves it held.
    const bool is_left_held = run_.is_aborting && !actions_.HasInFlight(unit) &&
                              !queue_.HasTimer(unit) &&
                              workflows_.maintenance.IsOutageImminent(unit);
    update(waiting_, unit.is_waiting());
    update(failed_, unit.is_failed());
    update(in_flight_, !unit.is_waiting() && !unit.is_done() &&
                           !unit.is_failed() && !is_left_held);
    update(awaiting_response_, actions_.HasInFlight(unit));
    if (unit.is_done() && !was_done) {
      for (int index : unit.schedule.dependents) queue_.Enqueue(index);
    }
  }

  // Returns true, and requests a step at `deadline`, if that is in the future.
  bool WaitUntil(absl::Time deadline) {
    if (cluster_.now() >= deadline) return false;
    idle_deadline_ = deadline;
    return true;
  }

  // Absent while the run can still make progress; otherwise Progress.why.
  std::optional<std::string> FindEndReason() {
    const auto& limits = context_.policy().run();
    if (is_busy() || (!waiting_.empty() && !has_max_failures() &&
                      (is_paused_ || admission_queue_.has_timed_units()))) {
      // A wait for the next window only suspends the stall timeout, which could
      // otherwise never expire if it is longer than a window.
      if (is_busy() || is_paused_) {
        stall_duration_ = absl::ZeroDuration();
      } else if (idle_since_ != absl::InfiniteFuture()) {
        stall_duration_ = cluster_.now() - idle_since_;
      }
      idle_since_ = absl::InfiniteFuture();
      return std::nullopt;
    }
    if (waiting_.empty()) {
      if (failed_.empty() && jobs_.HasPendingRestarts()) {
        idle_since_ = std::min(idle_since_, cluster_.now());
        if (WaitUntil(idle_since_ + FromProto(limits.restart_timeout())))
          return std::nullopt;
      }
      return "";
    }
    if (has_max_failures())
      return "no unit starts after " +
             FormatCount(std::ssize(failed_), "failure");
    const absl::btree_set<int>& rejected = admission_queue_.rejected();
    if (rejected.empty()) return DescribeWait(units_[*waiting_.begin()]);

    // A host that others have taken down will return its budget. So the stall
    // timeout counts from its return, but at most from `return_timeout`.
    idle_since_ = std::min(idle_since_, cluster_.now() - stall_duration_);
    const absl::Time overdue = idle_since_ + context_.return_timeout();
    const absl::Time return_time =
        watcher_.is_any_host_down()
            ? overdue
            : std::min(overdue, watcher_.last_return_time());
    const absl::Duration timeout = FromProto(limits.stall_timeout());
    if (WaitUntil(std::max(idle_since_, return_time) + timeout))
      return std::nullopt;
    admission_.OnStall();
    ProcessQueue();
    if (in_flight_.empty()) ReleaseJobsOfWaitingUnits();
    if (is_busy() || rejected.empty()) return FindEndReason();
    return absl::StrCat("nothing could start for ",
                        FormatShortDuration(timeout), "; ",
                        DescribeWait(units_[*rejected.begin()]));
  }

  // A job that stays suspended for a waiting unit may use the budget that the
  // unit waits for.
  void ReleaseJobsOfWaitingUnits() {
    for (int index : waiting_) {
      UnitState& unit = units_[index];
      if (!actions_.HasInFlight(unit) && !unit.record().jobs().empty())
        EnterPhase(context_, unit, v1::Unit::RELEASING);
    }
    ProcessQueue();
  }

  // The unit's nodes and message, and the unready pods of its budget.
  std::string DescribeWait(const UnitState& unit) {
    const std::string budget =
        admission_queue_.GetEntry(unit).budget.value_or("");
    std::vector<std::string> pods;
    for (PodId id : cluster_.ledger().ListUnreadyPods(budget)) {
      const Pod& pod = cluster_.fleet().pod(id);
      pods.push_back(QualifyName(pod) +
                     (pod.node.empty() ? " has no node" : " is not Ready"));
    }
    return absl::StrCat(FormatList(run::ListNodeNames(unit.record())), ": ",
                        unit.record().message(),
                        pods.empty() ? "" : "; " + FormatList(pods, 10));
  }

  void FlushChanges(v1::Progress& changes) {
    const std::vector<v1::Availability> availability =
        watcher_.availability().TakeChanges(context_.workloads());
    is_header_dirty_ |= header_.pods_killed() != watcher_.killed_pod_count();
    header_.set_pods_killed(watcher_.killed_pod_count());
    if (!std::exchange(is_header_dirty_, false) && !units_.has_changes() &&
        availability.empty())
      return;
    *header_.mutable_updated() = ToProto(cluster_.now());
    changes = header_;
    units_.FlushChanges(changes);
    changes.mutable_availability()->Add(availability.begin(),
                                        availability.end());
  }

  run::RunSettings run_;
  run::UnitStore units_;
  run::ClusterView cluster_;
  run::WorkQueue queue_{cluster_};
  run::EventSink events_{cluster_};
  run::ActionDispatcher actions_{run_.name, cluster_, queue_, events_};
  run::OperationCache operations_;
  run::JobSuspensionRegistry jobs_{run_.name, cluster_, units_, queue_,
                                   events_};
  run::UncordonThrottle uncordon_throttle_;
  const run::Context context_{run_,        cluster_, units_,
                              queue_,      events_,  actions_,
                              operations_, jobs_,    uncordon_throttle_};
  run::Workflows workflows_;
  run::AdmissionQueue admission_queue_{context_};
  run::BudgetHolds holds_{context_, admission_queue_};
  run::Admission admission_{context_, workflows_, admission_queue_, holds_};
  run::ClusterWatcher watcher_;

  v1::Progress header_;  // Without `units` and `availability`.
  bool is_header_dirty_ = true;
  // Unit indexes, as of each unit's last reconciliation.
  absl::btree_set<int> waiting_, in_flight_, failed_, awaiting_response_;
  absl::Time idle_since_ = absl::InfiniteFuture();
  absl::Duration stall_duration_;  // Idle time before the last scheduled wait.
  absl::Time idle_deadline_ = absl::InfiniteFuture();  // Of the current step.
  std::optional<absl::Time> disconnected_since_;
  bool is_paused_ = false;
  // No more units start, and waiting units release their taints and jobs.
  bool is_closing_ = false;
  bool is_finished_ = false;
};

absl::StatusOr<Runner> Runner::Create(const v1::Plan& plan,
                                      v1::Progress progress,
                                      RunnerOptions options) {
  HOSTWAVE_RETURN_IF_ERROR(
      CheckVersion("the plan", plan.format_version(), kPlanFormatVersion));
  HOSTWAVE_RETURN_IF_ERROR(CheckVersion(
      "the run's progress", progress.format_version(), kProgressFormatVersion));
  HOSTWAVE_RETURN_IF_ERROR(CheckHooks(progress, options));
  HOSTWAVE_ASSIGN_OR_RETURN(Rules rules,
                            AddContext("plan", Rules::CompileForPlan(plan)));
  run::RunSettings settings = {.options = std::move(options),
                               .plan_time = FromProto(plan.request().now())};
  HOSTWAVE_ASSIGN_OR_RETURN(
      settings.calendar,
      AddContext("plan", Calendar::Compile(plan.request().policy(),
                                           settings.plan_time)));
  HOSTWAVE_ASSIGN_OR_RETURN(run::UnitStore units,
                            run::LoadUnits(plan, progress));
  if (!settings.options.allow_recreate)
    HOSTWAVE_RETURN_IF_ERROR(CheckNoRecreation(units));
  settings.name = progress.run();
  return Runner(std::make_unique<State>(std::move(settings), std::move(units),
                                        std::move(rules), plan,
                                        std::move(progress)));
}

Runner::Runner(std::unique_ptr<State> state) : state_(std::move(state)) {}
Runner::Runner(Runner&&) noexcept = default;
Runner& Runner::operator=(Runner&&) noexcept = default;
Runner::~Runner() = default;

absl::StatusOr<StepResult> Runner::Step(Observation observation,
                                        absl::Span<const Answer> answers) {
  return state_->Step(std::move(observation), answers);
}

void Runner::SetPaused(bool paused) { state_->SetPaused(paused); }
void Runner::Abort() { state_->Abort(); }
v1::Progress Runner::progress() const { return state_->GetProgress(); }

}  // namespace hostwave
