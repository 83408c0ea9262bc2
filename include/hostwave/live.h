#ifndef HOSTWAVE_LIVE_H_
#define HOSTWAVE_LIVE_H_

// A run on a live cluster, as `hostwave run` makes it: preflight, journal,
// Lease and Events around Run and Abort. Link hostwave::gke.

#include <functional>
#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "hostwave/gke.h"
#include "hostwave/plan_diff.h"
#include "hostwave/run.h"

namespace hostwave {

struct LiveOptions {
  ClusterOptions cluster;
  // By default each cluster has its own, under $XDG_STATE_HOME/hostwave.
  std::string journal;
  // Its `store` is ignored, and `own_node` defaults to the node of this
  // process's pod, which $HOSTWAVE_NODE may name.
  RunOptions run;
  // Called with the journal's path once the checks have passed, before anything
  // is changed. If it returns false, RunLive fails with Cancelled.
  std::function<bool(const std::string& journal)> confirm;
  // "HOST:PORT", to serve Prometheus metrics at.
  std::string metrics_address;
  // Not owned. It replaces `cluster`, so there is no preflight, Lease or Event.
  // It requires `journal`.
  Executor* executor = nullptr;
  // Called once, before `confirm`, with how the cluster now differs from the
  // plan. Without it, a difference goes to `cluster.warn`.
  std::function<void(const PlanDiff&)> on_diff;
  // Without it, a run that would stop a job which the plan does not list fails
  // with FailedPrecondition, unless it is a resume. Set it if `confirm` asks a
  // person who has seen the difference.
  bool allow_unlisted_jobs = false;
};

// Executes or resumes `plan`. As with Run, a run that fails or is stopped
// returns a report, not an error.
absl::StatusOr<v1::RunReport> RunLive(const v1::Plan& plan,
                                      const LiveOptions& options = {});

// Releases what the journal's run owns.
absl::StatusOr<v1::RunReport> AbortLive(const LiveOptions& options = {});

// As AbortLive, for a run whose journal is lost. It finds the run's nodes and
// jobs by their annotations and taints, and cannot restore a pool.
absl::StatusOr<v1::RunReport> AbortByName(const std::string& run,
                                          const ClusterOptions& options = {});

// The path of the journal that a run on this cluster last used by default.
absl::StatusOr<std::string> FindJournal(const ClusterOptions& options = {});

// A hook that runs `command` with /bin/sh and fails unless it exits with 0. The
// unit's nodes are in "$@", and on standard input one to a line. Its jobs are
// in $HOSTWAVE_JOBS, one to a line.
std::function<absl::Status(const HookCall&)> CommandHook(
    std::string command, absl::Duration timeout, std::stop_token stop = {});

// In Prometheus's text format.
std::string ToMetrics(const v1::RunReport& report);

}  // namespace hostwave

#endif  // HOSTWAVE_LIVE_H_
