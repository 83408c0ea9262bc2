#include "runner/job_suspension_registry.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "absl/strings/str_cat.h"
#include "model/gke_labels.h"
#include "runner/records.h"
#include "workload/frameworks.h"
#include "workload/job_name.h"

namespace hostwave::run {
namespace {

// The suspend flag is off, although the job still has the run's annotations.
bool IsAnnotatedButNotSuspended(const Controller& job,
                                const std::string& run_name) {
  return !job.suspended && job.held_by == run_name &&
         job.annotations.Has(gke_labels::kPreviousState);
}

struct PodCounts {
  int running = 0;
  int pending = 0;
};

PodCounts CountPods(const Fleet& fleet,
                    const absl::flat_hash_set<PodId>& pods) {
  PodCounts counts;
  for (const PodId id : pods) {
    const Pod& pod = fleet.pod(id);
    if (pod.terminating) continue;
    ++(pod.phase == PodPhase::kRunning ? counts.running : counts.pending);
  }
  return counts;
}

}  // namespace

const JobSuspensionRegistry::Job& JobSuspensionRegistry::GetJob(
    const std::string& name) const {
  static const Job& unknown = *new Job;
  const auto entry = jobs_.find(name);
  return entry == jobs_.end() ? unknown : entry->second;
}

void JobSuspensionRegistry::LoadHolds(const UnitState& unit) {
  for (const v1::WorkloadRef& ref : unit.record().jobs())
    jobs_[FormatJobName(ref)].holders.insert(unit.index);
  for (const v1::StoppedJob& stopped : unit.record().stopped_jobs()) {
    const std::string name = FormatJobName(stopped.job());
    if (stopped.resumed()) {
      restarting_[name].insert(unit.index);
    } else {
      jobs_[name].running_pod_count = stopped.running_pod_count();
    }
  }
  for (const v1::FloorShare& share : unit.record().floor_shares()) {
    jobs_[share.job()].shares[share.floor()] = share.replicas();
    held_with_shares_.insert(share.job());
  }
}

void JobSuspensionRegistry::Hold(UnitState& unit, const v1::WorkloadRef& ref) {
  const std::string name = FormatJobName(ref);
  Job& job = jobs_[name];
  job.is_resuming = false;
  if (job.holders.empty()) {
    job.running_pod_count = CountPods(cluster_.fleet(), job.pods).running;
    job.shares = cluster_.ledger().CountFloorReplicas(
        std::vector<PodId>(std::from_range, job.pods));
    if (!job.shares.empty()) held_with_shares_.insert(name);
  }
  if (!job.holders.insert(unit.index).second) return;
  v1::Unit& record = units_.Mutate(unit);
  *record.add_jobs() = ref;
  v1::StoppedJob& stopped = *record.add_stopped_jobs();
  *stopped.mutable_job() = ref;
  stopped.set_running_pod_count(job.running_pod_count);
  for (const auto& [floor, replicas] : job.shares) {
    v1::FloorShare& share = *record.add_floor_shares();
    share.set_job(name);
    share.set_floor(floor);
    share.set_replicas(replicas);
  }
}

void JobSuspensionRegistry::BeginSuspension(const UnitState& unit,
                                            const std::string& name) {
  jobs_[name].suspender = unit.index;
  jobs_[name].reverted_by.reset();
}

void JobSuspensionRegistry::MarkUnsupported(const std::string& name) {
  jobs_[name].is_unsupported = true;
  for (int holder : jobs_[name].holders) queue_.Enqueue(holder);
}

void JobSuspensionRegistry::Release(UnitState& unit, const std::string& name,
                                    bool await_restart) {
  v1::Unit& record = units_.Mutate(unit);
  auto& stopped_jobs = *record.mutable_stopped_jobs();
  const auto stopped = std::ranges::find_if(stopped_jobs, [&](const auto& job) {
    return !job.resumed() && FormatJobName(job.job()) == name;
  });
  if (stopped != stopped_jobs.end() && await_restart) {
    stopped->set_resumed(true);
    restarting_[name].insert(unit.index);
  } else if (stopped != stopped_jobs.end()) {
    stopped_jobs.erase(stopped);
  }
  record.mutable_jobs()->erase(
      std::ranges::find(record.jobs(), name, FormatJobName));
  EraseIf(*record.mutable_floor_shares(),
          [&](const v1::FloorShare& share) { return share.job() == name; });
  Job& job = jobs_[name];
  job.holders.erase(unit.index);
  if (job.holders.empty()) {
    held_with_shares_.erase(name);
    if (std::exchange(job.are_shares_counted, false))
      cluster_.ledger().AddSuspended(job.shares, -1);
  }
  CheckRestart(name);
  if (job.suspender != unit.index) return;
  job.suspender.reset();
  for (int holder : job.holders) {
    if (!units_[holder].is_waiting()) queue_.Enqueue(holder);
  }
}

void JobSuspensionRegistry::UnmarkStopped(const std::string& name) {
  for (PodId pod : GetJob(name).pods) cluster_.ledger().UnmarkStopped(pod);
}

bool JobSuspensionRegistry::HasPendingRestarts() {
  for (const std::string& name :
       std::vector(std::from_range, std::views::keys(restarting_)))
    CheckRestart(name, /*is_final=*/true);
  return !restarting_.empty();
}

void JobSuspensionRegistry::OnResync() {
  job_by_pod_.clear();
  for (auto& [name, job] : jobs_) {
    job.pods.clear();
    job.are_shares_counted = false;
  }
  for (const auto& [name, units] : restarting_) changed_.insert(name);
}

void JobSuspensionRegistry::AddPod(PodId pod, const std::string& name) {
  (job_by_pod_[pod] = &jobs_[name])->pods.insert(pod);
  if (restarting_.contains(name)) changed_.insert(name);
}

void JobSuspensionRegistry::RemovePod(PodId pod) {
  if (const auto job = job_by_pod_.extract(pod)) job.mapped()->pods.erase(pod);
}

// Detects that another client has reverted a suspension by this run.
void JobSuspensionRegistry::OnControllerChange(const std::string& name,
                                               const Controller* previous,
                                               const Controller& current) {
  if (restarting_.contains(name)) changed_.insert(name);
  if (previous == nullptr || previous->uid != current.uid || current.suspended)
    return;
  // A watch may skip the version in which the job was suspended.
  const bool is_reverted =
      (previous->suspended && previous->held_by == run_name_) ||
      (IsAnnotatedButNotSuspended(current, run_name_) &&
       !IsAnnotatedButNotSuspended(*previous, run_name_));
  if (!is_reverted) return;
  Job& job = jobs_[name];
  if (job.holders.empty() || job.is_resuming) return;
  job.reverted_by = current.suspend_manager.empty() ? "another client"
                                                    : current.suspend_manager;
  UnitState& unit = units_[job.suspender.value_or(*job.holders.begin())];
  const std::string message =
      absl::StrCat(*job.reverted_by, " reverted the suspension of ", name);
  if (!std::ranges::contains(unit.record().reverted_suspensions(), message))
    units_.Mutate(unit).add_reverted_suspensions(message);
  events_.Emit(unit, v1::RunEvent::NOTE, message);
  job.suspender.reset();
  UnmarkStopped(name);
  for (const int holder : job.holders) queue_.Enqueue(holder);
}

void JobSuspensionRegistry::EndObservation() {
  LiveLedger& ledger = cluster_.ledger();
  // A held job whose pods are gone must not reduce a percentage floor.
  for (const std::string& name : held_with_shares_) {
    Job& job = jobs_[name];
    const bool is_stopped = std::ranges::none_of(job.pods, [&](PodId pod) {
      return ledger.workloads().pod(pod).live();
    });
    if (std::exchange(job.are_shares_counted, is_stopped) != is_stopped)
      ledger.AddSuspended(job.shares, is_stopped ? +1 : -1);
  }
  for (const std::string& name : std::exchange(changed_, {}))
    CheckRestart(name);
}

// Stops waiting for the job if it runs again or has ended. An executor need not
// report controllers, so with `is_final` a job that has neither a controller
// nor a pod counts as ended.
void JobSuspensionRegistry::CheckRestart(const std::string& name,
                                         bool is_final) {
  const auto waiting = restarting_.find(name);
  if (waiting == restarting_.end()) return;
  const PodCounts pods = CountPods(cluster_.fleet(), GetJob(name).pods);
  const auto is_awaited = [&](const v1::StoppedJob& stopped) {
    return stopped.resumed() && FormatJobName(stopped.job()) == name;
  };
  const auto has_restarted = [&](const v1::StoppedJob& stopped) {
    if (!is_awaited(stopped)) return false;
    const v1::WorkloadRef& ref = stopped.job();
    const Controller* owner = cluster_.fleet().FindController(
        ref.kind(), ref.namespace_(), ref.name());
    if (owner == nullptr ? is_final && pods.running + pods.pending == 0
                         : owner->finished) {
      return true;
    }
    // A wrapper deletes its inner job before that job's pods, which are then
    // classified as a separate job. Their replacements belong to the wrapper.
    if (owner != nullptr && owner->uid != ref.uid() &&
        FindKnownOwner(owner->controller).behavior ==
            OwnerBehavior::kSuspendableJob) {
      return true;
    }
    return pods.running >= stopped.running_pod_count() ||
           (pods.running > 0 && pods.pending == 0);
  };
  absl::erase_if(waiting->second, [&](int index) {
    const auto& stopped_jobs = units_[index].record().stopped_jobs();
    if (std::ranges::none_of(stopped_jobs, has_restarted)) return false;
    EraseIf(*units_.Mutate(units_[index]).mutable_stopped_jobs(),
            has_restarted);
    return std::ranges::none_of(stopped_jobs, is_awaited);
  });
  if (waiting->second.empty()) restarting_.erase(waiting);
}

}  // namespace hostwave::run
