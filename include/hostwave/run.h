#ifndef HOSTWAVE_RUN_H_
#define HOSTWAVE_RUN_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "hostwave/executor.h"
#include "hostwave/v1/run.pb.h"

namespace hostwave {

// The version of the Progress message that this build writes, and the highest
// that it reads.
inline constexpr int kProgressFormatVersion = 2;

// A unit's call for a hook. After a crash the same call may come again.
struct HookCall {
  enum class Kind { kBeforeDrain, kAfterReturn };

  std::string id;
  Kind kind = Kind::kBeforeDrain;
  std::string run;
  std::string unit;
  std::vector<std::string> nodes;
  // The jobs that the unit is about to stop, or has stopped, sorted: "Job
  // research/train".
  std::vector<std::string> jobs;
};

// What came of an action or a hook call. A hook that failed is REFUSED.
struct Answer {
  std::string id;
  v1::ActionResult result;
};

struct StepResult {
  // Store these durably before doing any action. Empty (format_version 0) if
  // nothing has changed.
  v1::Progress changes;
  // Answer each in a later step; its unit waits until then.
  std::vector<v1::Action> actions;
  std::vector<HookCall> hooks;
  std::vector<v1::RunEvent> events;
  // Step again by this time, and whenever there are changes or answers.
  absl::Time wake = absl::InfiniteFuture();
  bool finished = false;
};

struct RunnerOptions {
  // Without it, a plan that re-creates a pool is refused.
  bool allow_recreate = false;
  // The node that this program runs on. Its unit is never started.
  std::string own_node;
  // Which hook calls to make.
  bool call_before_drain = false;
  bool call_after_return = false;
  // Without it, an unfinished run that had a hook is refused without that hook.
  bool allow_missing_hooks = false;
};

// Every decision of a run, for a scheduler that has a loop of its own. It reads
// no clock and does nothing itself. One thread calls it at a time.
//
//   StepResult step;
//   std::vector<Answer> answers;
//   do {
//     step = *runner.Step(*executor.Observe(until), answers);
//     Store(step.changes);
//     answers.clear();
//     for (const v1::Action& action : step.actions) {
//       answers.push_back({action.id(), executor.Apply(action)});
//     }
//     until = answers.empty() ? step.wake : absl::InfinitePast();
//   } while (!step.finished);
class Runner {
 public:
  // `progress` is what earlier steps stored; units that failed are tried again.
  // If they had another plan, the units that are held carry on. For a new run
  // it is empty, or has only the run's name; the default comes from the plan.
  static absl::StatusOr<Runner> Create(const v1::Plan& plan,
                                       v1::Progress progress = {},
                                       RunnerOptions options = {});
  Runner(Runner&&) noexcept;
  Runner& operator=(Runner&&) noexcept;
  ~Runner();

  // The first observation must be a resync. Takes time in the size of what has
  // changed. Fails if the cluster is not the plan's.
  absl::StatusOr<StepResult> Step(Observation observation,
                                  absl::Span<const Answer> answers = {});

  // While it is paused no unit starts, and those in flight carry on.
  void SetPaused(bool paused);
  // Makes the following steps release what the run owns. A node that is about
  // to go down stays cordoned, an upgrade that has begun is seen to its end,
  // and a deleted pool is created again.
  void Abort();

  // Everything that the steps have given as changes, in one piece.
  v1::Progress progress() const;

 private:
  struct State;
  explicit Runner(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

// Where a run stands. Pure.
v1::RunReport MakeReport(const v1::Progress& progress);

// Whether the action cannot be undone.
bool IsIrreversible(const v1::Action& action);

// Keeps a run's progress where it outlives the process.
class ProgressStore {
 public:
  virtual ~ProgressStore() = default;

  // All that was saved. Where a unit or an availability is listed twice the
  // later one counts, so Progress::MergeFrom over a log of changes will do,
  // provided that `state` and `why` come from the last.
  virtual absl::StatusOr<v1::Progress> Load() = 0;
  // Wholly or not at all, and durably before it returns.
  virtual absl::Status Save(const v1::Progress& changes) = 0;
};

// Every callback may be empty. All but the hooks run on the calling thread.
struct RunOptions {
  // Not owned. Without one the run cannot be resumed.
  ProgressStore* store = nullptr;
  bool allow_recreate = false;
  std::string own_node;

  // A hook that fails holds its unit.
  std::function<absl::Status(const HookCall&)> before_drain;
  std::function<absl::Status(const HookCall&)> after_return;
  // How many hooks may run at once, on threads of their own. With 0 they run on
  // the calling thread, and the whole run waits for each.
  int hook_threads = 0;

  // Called before each irreversible action. An error ends the run with it.
  std::function<absl::Status(const v1::Action&)> guard;
  std::function<void(const v1::RunEvent&)> on_event;

  // These three are called about once in `poll` of the executor's time, and
  // `stop` also before each action. A stopped run returns its report.
  std::function<bool()> stop;
  std::function<bool()> paused;
  std::function<void(const v1::RunReport&)> on_report;
  absl::Duration poll = absl::Seconds(1);

  // As in RunnerOptions.
  bool allow_missing_hooks = false;
};

// Carries a plan out, or resumes it, and blocks until it ends or is stopped. A
// run that fails is a result. An error comes from the plan, the store, the
// guard or Executor::Observe, and leaves a run that can be resumed.
absl::StatusOr<v1::RunReport> Run(const v1::Plan& plan, Executor& executor,
                                  const RunOptions& options = {});

// Releases what the run in `options.store` owns: see Runner::Abort.
absl::StatusOr<v1::RunReport> Abort(const v1::Plan& plan, Executor& executor,
                                    const RunOptions& options);

}  // namespace hostwave

#endif  // HOSTWAVE_RUN_H_
