#include "hostwave/live.h"

#include <memory>
#include <optional>
#include <ranges>
#include <set>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/status.h"
#include "base/text.h"
#include "gke/journal_path.h"
#include "gke/metrics.h"
#include "hostwave/executor.h"
#include "hostwave/journal.h"
#include "hostwave/plan_diff.h"
#include "kubernetes/kubeconfig.h"
#include "kubernetes/mirror.h"
#include "net/subprocess.h"

namespace hostwave {
namespace {

// Makes `callback` call `first` before its current target, if it has one.
template <typename Value>
void PrependCallback(std::function<void(const Value&)>& callback, auto first) {
  callback = [first, original = std::move(callback)](const Value& value) {
    first(value);
    if (original) original(value);
  };
}

// `driver` is Run or Abort.
absl::StatusOr<v1::RunReport> InvokeDriver(auto driver, Journal& journal,
                                           Executor& executor,
                                           LiveOptions options) {
  std::optional<MetricsServer> metrics;
  if (!options.metrics_address.empty()) {
    HOSTWAVE_RETURN_IF_ERROR(metrics.emplace().Start(options.metrics_address));
    PrependCallback(options.run.on_report, [&](const v1::RunReport& report) {
      metrics->Publish(ToMetrics(report));
    });
  }
  options.run.store = &journal;
  bool paused = false;
  options.run.paused = [&, caller_paused = std::move(options.run.paused)] {
    if (paused != journal.paused()) {
      paused = !paused;
      options.cluster.warn(paused ? "paused until `hostwave pause --off`"
                                  : "no longer paused");
    }
    return paused || (caller_paused && caller_paused());
  };
  return driver(journal.plan(), executor, options.run);
}

// A pod's HOSTNAME is the pod's name or, with hostNetwork, its node's name.
std::string FindOwnNode(const Fleet& fleet) {
  std::string node = GetEnv("HOSTWAVE_NODE");
  if (!node.empty() || GetEnv("KUBERNETES_SERVICE_HOST").empty()) return node;
  const std::string host = GetEnv("HOSTNAME");
  for (const PodId id : fleet.pods()) {
    if (fleet.pod(id).name == host) return fleet.pod(id).node;
  }
  return host;
}

// A stopped run still owns the nodes and jobs that it held.
absl::Status CheckNoOtherRun(const Fleet& fleet, const std::string& run) {
  std::set<std::string> runs;
  for (const NodeId id : fleet.nodes().ids()) {
    runs.insert({fleet.node(id).held_by, fleet.node(id).awaited_by});
  }
  for (const Controller* job : fleet.controllers()) runs.insert(job->held_by);
  runs.erase("");
  runs.erase(run);
  if (runs.empty()) return absl::OkStatus();
  return absl::AlreadyExistsError(absl::StrCat(
      "another run, ", *runs.begin(),
      ", stopped with nodes or jobs still held: resume or abort it with its "
      "journal, or if that is lost, use `hostwave abort --run ",
      *runs.begin(), "`"));
}

absl::StatusOr<v1::RunReport> RunWithLease(GkeExecutor& executor,
                                           const std::string& run,
                                           const ClusterOptions& options,
                                           auto function) {
  HOSTWAVE_RETURN_IF_ERROR(executor.AcquireLease(run));
  const absl::Cleanup release = [&] {
    if (const absl::Status released = executor.ReleaseLease(); !released.ok()) {
      options.warn(absl::StrCat("cannot release the Lease, which will expire: ",
                                released.message()));
    }
  };
  return function();
}

LiveOptions AddClusterOptions(LiveOptions options, GkeExecutor& executor,
                              const Fleet& fleet) {
  if (options.run.own_node.empty()) options.run.own_node = FindOwnNode(fleet);
  PrependCallback(options.run.on_event, [&executor](const v1::RunEvent& event) {
    executor.Announce(event);
  });
  return options;
}

// A plan without a cluster UID is matched by node names only at its first
// start, since its run may replace all nodes. A resume uses the journal's UID.
void RestoreClusterUid(const std::string& journal, v1::Plan& plan) {
  if (!plan.cluster().uid().empty()) return;
  const absl::StatusOr<Journal::Contents> contents = Journal::Read(journal);
  if (contents.ok() && IsSamePlan(contents->plan, plan)) plan = contents->plan;
}

// The progress in `options.journal`, which is empty for a new run. Fails if the
// journal is in use, or if the runner would refuse `plan` with these options.
absl::StatusOr<v1::Progress> ReadResumableProgress(const v1::Plan& plan,
                                                   const LiveOptions& options) {
  if (options.journal.empty()) return Invalid("this executor needs a journal");
  // If Read fails, Journal::Open later creates the file or reports the error.
  Journal::Contents journal =
      Journal::Read(options.journal).value_or(Journal::Contents());
  if (journal.in_use) {
    return absl::FailedPreconditionError(absl::StrCat(
        options.journal, ": the journal is in use by another run"));
  }
  const RunOptions& run = options.run;
  HOSTWAVE_RETURN_IF_ERROR(
      Runner::Create(plan, journal.progress,
                     {.allow_recreate = run.allow_recreate,
                      .call_before_drain = run.before_drain != nullptr,
                      .call_after_return = run.after_return != nullptr,
                      .allow_missing_hooks = run.allow_missing_hooks})
          .status());
  return std::move(journal.progress);
}

// Reports how `fleet` differs from `plan`, and calls `options.confirm`. Fails
// if the run may not start. Call it before writing to the journal.
absl::Status ApproveRun(const Fleet& fleet, const v1::Plan& plan,
                        const v1::Progress& progress, absl::Time now,
                        const LiveOptions& options) {
  HOSTWAVE_ASSIGN_OR_RETURN(const PlanDiff diff,
                            DiffPlan(fleet, plan, progress, now));
  if (options.on_diff) {
    options.on_diff(diff);
  } else if (!diff.empty()) {
    options.cluster.warn(absl::StripTrailingAsciiWhitespace(ToTable(diff)));
  }
  // Refusing a resume would leave its nodes held, and protect no job from a run
  // that was never interrupted.
  if (!diff.unlisted_jobs.empty() && !diff.is_resume &&
      !options.allow_unlisted_jobs) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the run would stop ", FormatList(diff.unlisted_jobs),
        ", which the plan does not list, so nothing was changed; plan again, "
        "or set allow_unlisted_jobs"));
  }
  if (!options.confirm || options.confirm(options.journal)) {
    return absl::OkStatus();
  }
  return absl::CancelledError("not confirmed, so nothing was changed");
}

absl::StatusOr<v1::RunReport> RunOnCluster(v1::Plan plan, LiveOptions options) {
  HOSTWAVE_ASSIGN_OR_RETURN(const std::unique_ptr<GkeExecutor> executor,
                            GkeExecutor::Connect(options.cluster));
  HOSTWAVE_ASSIGN_OR_RETURN(Fleet fleet, executor->Snapshot());
  const std::string uid = fleet.facts().uid.value_or("");
  if (options.journal.empty()) {
    HOSTWAVE_ASSIGN_OR_RETURN(options.journal, ChooseJournalPath(uid, plan));
  }
  RestoreClusterUid(options.journal, plan);
  HOSTWAVE_RETURN_IF_ERROR(executor->Preflight(plan, fleet));
  {
    HOSTWAVE_ASSIGN_OR_RETURN(const v1::Progress progress,
                              ReadResumableProgress(plan, options));
    HOSTWAVE_RETURN_IF_ERROR(
        ApproveRun(fleet, plan, progress, absl::Now(), options));
  }
  plan.mutable_cluster()->set_uid(uid);
  HOSTWAVE_ASSIGN_OR_RETURN(const std::unique_ptr<Journal> journal,
                            Journal::Open(options.journal, plan));
  options = AddClusterOptions(std::move(options), *executor, fleet);
  const absl::Status exclusive = CheckNoOtherRun(fleet, journal->run());
  fleet = Fleet();  // Frees memory: the runner has its own copy.
  return RunWithLease(*executor, journal->run(), options.cluster,
                      [&]() -> absl::StatusOr<v1::RunReport> {
                        HOSTWAVE_RETURN_IF_ERROR(exclusive);
                        return InvokeDriver(Run, *journal, *executor, options);
                      });
}

// Approves a run on `options.executor`, and returns the resync that this read.
absl::StatusOr<Observation> ApproveOnExecutor(const v1::Plan& plan,
                                              const LiveOptions& options) {
  HOSTWAVE_ASSIGN_OR_RETURN(const v1::Progress progress,
                            ReadResumableProgress(plan, options));
  HOSTWAVE_ASSIGN_OR_RETURN(Observation first,
                            options.executor->Observe(absl::InfinitePast()));
  if (!first.resync) {
    return absl::FailedPreconditionError(
        "the first observation is not a resync");
  }
  Fleet fleet;
  for (const Change& change : first.changes)
    HOSTWAVE_RETURN_IF_ERROR(fleet.Apply(change));
  HOSTWAVE_RETURN_IF_ERROR(
      ApproveRun(fleet, plan, progress, first.now, options));
  return first;
}

// Replays the `resync` that was already read from `executor`, which sends it
// only once.
class ReplayingExecutor final : public Executor {
 public:
  ReplayingExecutor(Executor& executor, Observation resync)
      : executor_(executor), resync_(std::move(resync)) {}

  absl::StatusOr<Observation> Observe(absl::Time until) override {
    if (!resync_) return executor_.Observe(until);
    Observation merged = *std::exchange(resync_, std::nullopt);
    // A confirmation prompt may have been open for hours.
    HOSTWAVE_ASSIGN_OR_RETURN(Observation latest,
                              executor_.Observe(absl::InfinitePast()));
    merged.now = latest.now;
    merged.blind = latest.blind;
    if (latest.resync) merged.changes.clear();
    merged.changes.append_range(latest.changes | std::views::as_rvalue);
    merged.operations.append_range(latest.operations);
    return merged;
  }

  v1::ActionResult Apply(const v1::Action& action) override {
    return executor_.Apply(action);
  }

 private:
  Executor& executor_;
  std::optional<Observation> resync_;
};

// Releases the nodes and jobs that are annotated or tainted for `run`. Without
// a journal, a node whose maintenance may have started stays held.
absl::StatusOr<v1::RunReport> ReleaseHeldObjects(GkeExecutor& executor,
                                                 const std::string& run) {
  HOSTWAVE_ASSIGN_OR_RETURN(const Fleet fleet, executor.Snapshot());
  v1::RunReport report;
  std::vector<v1::Action> actions;
  for (const NodeId id : fleet.SortedByName(fleet.nodes())) {
    const Node& node = fleet.node(id);
    if (node.held_by == run &&
        (node.down() || node.maintenance_requested ||
         (node.maintenance.has_value() && node.maintenance->ongoing))) {
      report.mutable_held()->add_cordoned_nodes(node.name);
      report.add_irrevocable(
          absl::StrCat("The maintenance of ", node.name, " has begun."));
    } else if (node.held_by == run || node.awaited_by == run) {
      actions.emplace_back().mutable_release()->set_name(node.name);
    }
  }
  for (const Controller* job : fleet.controllers()) {
    if (job->held_by != run) continue;
    v1::WorkloadRef& ref = *actions.emplace_back().mutable_resume();
    ref.set_kind(job->kind);
    ref.set_namespace_(job->ns);
    ref.set_name(job->name);
  }
  if (actions.empty() && !report.has_held()) {
    return absl::NotFoundError("no node or job is held by a run named " + run);
  }
  for (v1::Action& action : actions) {
    action.set_run(run);
    const v1::ActionResult result = executor.Apply(action);
    if (result.outcome() != v1::ActionResult::DONE) {
      return absl::UnavailableError(result.message());
    }
  }
  report.set_run(run);
  report.set_state(v1::RUN_ABORTED);
  report.set_summary(absl::StrCat(
      "Aborted: released ", FormatCount(std::ssize(actions), "object"), "."));
  return report;
}

}  // namespace

absl::StatusOr<v1::RunReport> RunLive(const v1::Plan& plan,
                                      const LiveOptions& options) {
  if (options.executor == nullptr) return RunOnCluster(plan, options);
  HOSTWAVE_ASSIGN_OR_RETURN(Observation resync,
                            ApproveOnExecutor(plan, options));
  ReplayingExecutor executor(*options.executor, std::move(resync));
  HOSTWAVE_ASSIGN_OR_RETURN(const std::unique_ptr<Journal> journal,
                            Journal::Open(options.journal, plan));
  return InvokeDriver(Run, *journal, executor, options);
}

absl::StatusOr<v1::RunReport> AbortLive(const LiveOptions& options) {
  std::string path = options.journal;
  if (path.empty()) {
    if (options.executor != nullptr) {
      return Invalid("this executor needs a journal");
    }
    HOSTWAVE_ASSIGN_OR_RETURN(path, FindJournal(options.cluster));
  }
  HOSTWAVE_ASSIGN_OR_RETURN(const std::unique_ptr<Journal> journal,
                            Journal::Open(path));
  if (options.executor != nullptr) {
    return InvokeDriver(Abort, *journal, *options.executor, options);
  }
  HOSTWAVE_ASSIGN_OR_RETURN(const std::unique_ptr<GkeExecutor> executor,
                            GkeExecutor::Connect(options.cluster));
  HOSTWAVE_ASSIGN_OR_RETURN(const Fleet fleet, executor->Snapshot());
  HOSTWAVE_RETURN_IF_ERROR(executor->Preflight(journal->plan(), fleet));
  return RunWithLease(*executor, journal->run(), options.cluster, [&] {
    return InvokeDriver(Abort, *journal, *executor,
                        AddClusterOptions(options, *executor, fleet));
  });
}

absl::StatusOr<v1::RunReport> AbortByName(const std::string& run,
                                          const ClusterOptions& options) {
  if (run.empty()) return Invalid("the run has no name");
  HOSTWAVE_ASSIGN_OR_RETURN(const std::unique_ptr<GkeExecutor> executor,
                            GkeExecutor::Connect(options));
  // A different holder name, so that this fails if `run` still holds the Lease.
  return RunWithLease(*executor, "abort-" + run, options,
                      [&] { return ReleaseHeldObjects(*executor, run); });
}

absl::StatusOr<std::string> FindJournal(const ClusterOptions& options) {
  HOSTWAVE_ASSIGN_OR_RETURN(const KubeConfig config, LoadKubeConfig(options));
  KubeApi api(config.endpoint);
  HOSTWAVE_ASSIGN_OR_RETURN(const std::string uid, ReadClusterUid(api));
  return FindLatestJournal(uid);
}

}  // namespace hostwave
