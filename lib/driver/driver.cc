// The blocking loop around a Runner.

#include "driver/driver.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <future>
#include <list>
#include <utility>

#include "base/status.h"
#include "base/times.h"
#include "hostwave/run.h"

namespace hostwave {
namespace {

// The maximum time in Executor::Observe while a hook is running.
constexpr absl::Duration kHookPollInterval = absl::Milliseconds(50);

class HookExecutor {
 public:
  explicit HookExecutor(const RunOptions& options) : options_(options) {}

  bool is_busy() const { return !queue_.empty() || !running_.empty(); }
  void Add(HookCall call) { queue_.push_back(std::move(call)); }

  // Starts queued hooks, and appends the responses of those that have ended.
  // With no `hook_threads` it runs one hook, so that the cluster is observed
  // between any two.
  void Poll(std::vector<Answer>& responses) {
    std::erase_if(running_, [&](std::future<Answer>& hook) {
      if (hook.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
        return false;
      responses.push_back(hook.get());
      return true;
    });
    const bool is_synchronous = options_.hook_threads <= 0;
    while (!queue_.empty() &&
           (is_synchronous || std::ssize(running_) < options_.hook_threads)) {
      HookCall call = std::move(queue_.front());
      queue_.pop_front();
      if (is_synchronous) return responses.push_back(RunHook(call));
      running_.push_back(std::async(std::launch::async, &HookExecutor::RunHook,
                                    this, std::move(call)));
    }
  }

 private:
  Answer RunHook(const HookCall& call) const {
    const absl::Status status = call.kind == HookCall::Kind::kBeforeDrain
                                    ? options_.before_drain(call)
                                    : options_.after_return(call);
    Answer response{call.id};
    response.result.set_outcome(status.ok() ? v1::ActionResult::DONE
                                            : v1::ActionResult::REFUSED);
    response.result.set_message(std::string(status.message()));
    return response;
  }

  const RunOptions& options_;
  std::deque<HookCall> queue_;
  std::list<std::future<Answer>> running_;  // Each destructor blocks.
};

// Enough for a read and for several tries of the cancellation.
constexpr int kMaxCancellationSteps = 12;

class Driver {
 public:
  Driver(Runner runner, Executor& executor, const RunOptions& options)
      : runner_(std::move(runner)),
        executor_(executor),
        options_(options),
        hooks_(options) {}

  absl::StatusOr<v1::Progress> Drive() {
    absl::Status status = RunLoop();
    if (is_stopped_ || !status.ok()) status.Update(CancelRounds());
    HOSTWAVE_RETURN_IF_ERROR(status);
    return GetProgress();
  }

 private:
  absl::Status RunLoop() {
    absl::Time until = absl::InfinitePast();
    for (bool should_continue = true; should_continue;) {
      HOSTWAVE_ASSIGN_OR_RETURN(Observation observation,
                                executor_.Observe(until));
      now_ = observation.now;
      const bool is_poll_due = now_ >= next_poll_;
      if (is_poll_due && options_.paused) runner_.SetPaused(options_.paused());
      HOSTWAVE_ASSIGN_OR_RETURN(
          StepResult step,
          runner_.Step(std::move(observation), std::exchange(responses_, {})));
      if (const absl::Status status = PublishStep(step); !status.ok()) {
        ApplyCancellations(step.actions);
        return status;
      }
      if (is_poll_due) Poll();
      HOSTWAVE_ASSIGN_OR_RETURN(should_continue, ApplyStep(step));
      until = std::min(
          {step.wake, next_poll_,
           hooks_.is_busy() ? now_ + kHookPollInterval : absl::InfiniteFuture(),
           responses_.empty() ? absl::InfiniteFuture() : absl::InfinitePast()});
    }
    return absl::OkStatus();
  }

  bool CheckStopped() {
    is_stopped_ = is_stopped_ || (options_.stop && options_.stop());
    return is_stopped_;
  }

  v1::Progress GetProgress() const {
    v1::Progress progress = runner_.progress();
    *progress.mutable_updated() = ToProto(now_);
    return progress;
  }

  absl::Status PublishStep(const StepResult& step) const {
    if (options_.store != nullptr && step.changes.format_version() != 0) {
      HOSTWAVE_RETURN_IF_ERROR(options_.store->Save(step.changes));
    }
    if (options_.on_event) {
      for (const v1::RunEvent& event : step.events) options_.on_event(event);
    }
    return absl::OkStatus();
  }

  void Poll() {
    const bool is_enabled =
        options_.stop || options_.paused || options_.on_report;
    next_poll_ = is_enabled ? now_ + options_.poll : absl::InfiniteFuture();
    if (options_.on_report) options_.on_report(MakeReport(GetProgress()));
  }

  // Applies only the actions that a cancellation needs. Any other gets the
  // result RETRY.
  void ApplyCancellations(absl::Span<const v1::Action> actions) {
    for (const v1::Action& action : actions) {
      v1::ActionResult result;
      result.set_outcome(v1::ActionResult::RETRY);
      result.set_message("the run is stopping");
      if (action.has_cancel_operation() || action.has_read_pool())
        result = executor_.Apply(action);
      responses_.push_back({action.id(), std::move(result)});
    }
  }

  // A run that stops or fails must not leave a GKE operation running. A
  // disconnected runner cancels it, after reading the pool if a response was
  // lost. Its clock is advanced, so that a failed try is repeated.
  absl::Status CancelRounds() {
    absl::Status status;
    for (int index = 0; index < kMaxCancellationSteps; ++index) {
      HOSTWAVE_ASSIGN_OR_RETURN(
          const StepResult step,
          runner_.Step({.now = now_ + index * absl::Seconds(1), .blind = true},
                       std::exchange(responses_, {})));
      status.Update(PublishStep(step));
      ApplyCancellations(step.actions);
    }
    return status;
  }

  // Returns true if the run continues.
  absl::StatusOr<bool> ApplyStep(StepResult& step) {
    for (size_t index = 0; index < step.actions.size(); ++index) {
      const v1::Action& action = step.actions[index];
      absl::Status status;
      if (!CheckStopped() && options_.guard && IsIrreversible(action))
        status = options_.guard(action);
      if (is_stopped_ || !status.ok()) {
        ApplyCancellations(absl::MakeSpan(step.actions).subspan(index));
        HOSTWAVE_RETURN_IF_ERROR(status);
        return false;
      }
      responses_.push_back({action.id(), executor_.Apply(action)});
    }
    if (step.finished || CheckStopped()) return false;
    for (HookCall& call : step.hooks) hooks_.Add(std::move(call));
    hooks_.Poll(responses_);
    return true;
  }

  Runner runner_;
  Executor& executor_;
  const RunOptions& options_;
  HookExecutor hooks_;
  std::vector<Answer> responses_;
  bool is_stopped_ = false;
  absl::Time now_;
  absl::Time next_poll_ = absl::InfinitePast();
};

}  // namespace

absl::StatusOr<v1::Progress> run::RunToEnd(const v1::Plan& plan,
                                           Executor& executor,
                                           const RunOptions& options,
                                           bool is_abort) {
  v1::Progress progress;
  if (options.store != nullptr) {
    HOSTWAVE_ASSIGN_OR_RETURN(progress, options.store->Load());
  }
  // An abort begins no deletion and calls no hook.
  HOSTWAVE_ASSIGN_OR_RETURN(
      Runner runner,
      Runner::Create(
          plan, std::move(progress),
          {.allow_recreate = is_abort || options.allow_recreate,
           .own_node = options.own_node,
           .call_before_drain = options.before_drain != nullptr,
           .call_after_return = options.after_return != nullptr,
           .allow_missing_hooks = is_abort || options.allow_missing_hooks}));
  if (is_abort) runner.Abort();
  return Driver(std::move(runner), executor, options).Drive();
}

absl::StatusOr<v1::RunReport> Run(const v1::Plan& plan, Executor& executor,
                                  const RunOptions& options) {
  HOSTWAVE_ASSIGN_OR_RETURN(const v1::Progress progress,
                            run::RunToEnd(plan, executor, options));
  return MakeReport(progress);
}

absl::StatusOr<v1::RunReport> Abort(const v1::Plan& plan, Executor& executor,
                                    const RunOptions& options) {
  if (options.store == nullptr)
    return Invalid("an abort needs the run's store");
  HOSTWAVE_ASSIGN_OR_RETURN(
      const v1::Progress progress,
      run::RunToEnd(plan, executor, options, /*is_abort=*/true));
  return MakeReport(progress);
}

}  // namespace hostwave
