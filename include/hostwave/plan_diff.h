#ifndef HOSTWAVE_PLAN_DIFF_H_
#define HOSTWAVE_PLAN_DIFF_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "hostwave/fleet.h"
#include "hostwave/v1/run.pb.h"

namespace hostwave {

// These functions are pure, and safe from any thread.

// How a run of a plan would now differ from what the plan says. Each list of
// names is sorted.
struct PlanDiff {
  bool empty() const {
    return unlisted_jobs.empty() && unlisted_services.empty() &&
           newly_due_nodes.empty() && obsolete_nodes.empty() &&
           violations.empty();
  }

  // The progress belongs to a run of this plan that began and was not aborted.
  bool is_resume = false;
  // Workloads that the run would stop and Plan.workloads lacks, such as "Job
  // research/train". A pod that `allow_pod_loss` gives up counts as a job.
  std::vector<std::string> unlisted_jobs;
  std::vector<std::string> unlisted_services;
  // Selected nodes with a pending event that the run would not maintain and the
  // plan does not list as blocked.
  std::vector<std::string> newly_due_nodes;
  // Nodes still to be maintained that have no event any more, or do not exist.
  std::vector<std::string> obsolete_nodes;
  // From Verify. Once a unit has started, the live budgets replace the plan's
  // schedule, so only those about a waiting unit's pods and hardware remain.
  std::vector<v1::Violation> violations;
};

// Compares `plan` with `fleet` as it is at `now`. What the run has done
// according to `progress` is no difference, and neither is a start time that
// has passed. Only a plan that cannot be run is an error.
absl::StatusOr<PlanDiff> DiffPlan(const Fleet& fleet, const v1::Plan& plan,
                                  const v1::Progress& progress, absl::Time now);

// Text for a terminal, as in report.h. Empty if `diff` is.
std::string ToTable(const PlanDiff& diff);
// The plan followed by `diff`. Unless that is empty, the verdict is NO.
std::string ToTable(const v1::Plan& plan, const PlanDiff& diff);

}  // namespace hostwave

#endif  // HOSTWAVE_PLAN_DIFF_H_
