#ifndef HOSTWAVE_LIB_RUNNER_JOB_SUSPENSION_REGISTRY_H_
#define HOSTWAVE_LIB_RUNNER_JOB_SUSPENSION_REGISTRY_H_

#include <optional>
#include <string>
#include <utility>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "runner/event_sink.h"
#include "runner/work_queue.h"

namespace hostwave::run {

// Tracks the jobs that the run suspends, from the first hold until they run
// again. A job stays suspended while any unit holds it. `name` is a
// FormatJobName.
class JobSuspensionRegistry {
 public:
  struct Job {
    absl::flat_hash_set<PodId> pods;
    absl::btree_set<int> holders;  // Unit indexes.
    std::optional<int> suspender;  // The holder that sends the suspension.
    bool is_unsupported = false;   // The executor cannot suspend it.
    bool is_resuming = false;      // Its resume action has been sent.
    // The field manager that reverted the run's last suspension.
    std::optional<std::string> reverted_by;
    // Both as of before the suspension.
    int running_pod_count = 0;
    LiveLedger::FloorCounts shares;
    bool are_shares_counted = false;  // By LiveLedger::AddSuspended.
  };

  JobSuspensionRegistry(std::string run_name, const ClusterView& cluster,
                        UnitStore& units, WorkQueue& queue, EventSink& events)
      : run_name_(std::move(run_name)),
        cluster_(cluster),
        units_(units),
        queue_(queue),
        events_(events) {}

  // Returns a default value for an unknown job.
  const Job& GetJob(const std::string& name) const;

  // Registers the holds that the unit's record lists.
  void LoadHolds(const UnitState& unit);
  void Hold(UnitState& unit, const v1::WorkloadRef& ref);
  void BeginSuspension(const UnitState& unit, const std::string& name);
  void MarkUnsupported(const std::string& name);
  void BeginResume(const std::string& name) { jobs_[name].is_resuming = true; }
  // With `await_restart`, the run then waits for the job to run again.
  void Release(UnitState& unit, const std::string& name, bool await_restart);
  // Reverts LiveLedger::MarkStopped for all pods of the job.
  void UnmarkStopped(const std::string& name);
  // For the end of the run. Returns true if a resumed job has neither
  // restarted nor ended.
  bool HasPendingRestarts();

  // The ClusterWatcher reports each observation through these.
  void OnResync();
  void AddPod(PodId pod, const std::string& name);
  void RemovePod(PodId pod);
  void OnControllerChange(const std::string& name, const Controller* previous,
                          const Controller& current);
  void EndObservation();

 private:
  void CheckRestart(const std::string& name, bool is_final = false);

  const std::string run_name_;
  const ClusterView& cluster_;
  UnitStore& units_;
  WorkQueue& queue_;
  EventSink& events_;
  absl::node_hash_map<std::string, Job> jobs_;
  absl::flat_hash_map<PodId, Job*> job_by_pod_;
  absl::btree_set<std::string> held_with_shares_;
  // For each resumed job, the units that wait for it to run again.
  absl::btree_map<std::string, absl::btree_set<int>> restarting_;
  // The keys of `restarting_` that the current observation affects.
  absl::btree_set<std::string> changed_;
};

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_JOB_SUSPENSION_REGISTRY_H_
