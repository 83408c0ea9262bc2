#include "runner/job_steps.h"

#include <string>
#include <vector>

#include "runner/records.h"
#include "workload/job_name.h"

namespace hostwave::run {
namespace {

v1::WorkloadRef GetJobRef(const Context& context, PodId pod) {
  const Workload& workload = GetWorkload(context, pod);
  return MakeJobRef(workload.ns, workload.owner);
}

// Keeps the job suspended until the units of the gang's other pods are done.
void HoldForGang(const Context& context, GangId gang,
                 const v1::WorkloadRef& job) {
  for (PodId pod : context.workloads().gang(gang).pods) {
    for (UnitState* unit :
         context.units.FindByNode(context.fleet().pod(pod).node)) {
      // Google's start time for a waiting unit may be weeks away.
      if (unit->phase() <= v1::Unit::DRAINING && !unit->is_failed() &&
          !(unit->is_waiting() && unit->schedule.awaits_maintenance)) {
        context.jobs.Hold(*unit, job);
      }
    }
  }
}

// A suspension bypasses PDBs, and stops the job's pods on every node. Marks all
// of them stopped if the budgets allow it, and otherwise none.
bool TryMarkJobStopped(const Context& context, const UnitState& unit,
                       const std::string& name, bool is_gang) {
  LiveLedger& ledger = context.ledger();
  std::vector<PodId> marked;
  for (PodId pod : context.jobs.GetJob(name).pods) {
    if (context.fleet().pod(pod).terminating) continue;
    // Admission has counted the pods on other nodes only for a gang.
    if (!ledger.MayStop(pod, unit.id()) ||
        (!is_gang && !ledger.FitsAllowance(pod))) {
      for (PodId other : marked) ledger.UnmarkStopped(other);
      return false;
    }
    ledger.MarkStopped(pod);
    marked.push_back(pod);
  }
  return true;
}

}  // namespace

const Workload& GetWorkload(const Context& context, PodId pod) {
  return context.workloads().workload(context.workloads().pod(pod).workload);
}

bool IsSuspendable(const Context& context, PodId pod) {
  return context.workloads().pod(pod).kind == PodKind::kBatch &&
         GetWorkload(context, pod).suspend &&
         !context.jobs.GetJob(FormatJobName(GetJobRef(context, pod)))
              .is_unsupported;
}

bool SuspendJob(const Context& context, UnitState& unit, PodId pod) {
  JobSuspensionRegistry& jobs = context.jobs;
  const v1::WorkloadRef ref = GetJobRef(context, pod);
  const std::string name = FormatJobName(ref);
  const std::string& workload = GetWorkload(context, pod).name;
  const std::string key =
      MakeAttemptKey(unit, "suspend/", name, "/", ref.uid());
  const std::optional<int> suspender = jobs.GetJob(name).suspender;
  if (suspender && suspender != unit.index) {
    jobs.Hold(unit, ref);
    return true;
  }
  if (context.actions.IsDue(unit, key)) {
    const GangId gang = context.workloads().pod(pod).gang;
    if (suspender) jobs.UnmarkStopped(workload);
    if (!TryMarkJobStopped(context, unit, workload, gang != kNone))
      return false;
    jobs.Hold(unit, ref);
    if (gang != kNone) HoldForGang(context, gang, ref);
    jobs.BeginSuspension(unit, name);
  }
  // Another suspension would be reverted too.
  if (const auto& manager = jobs.GetJob(name).reverted_by) {
    FailUnit(context, unit, *manager, " reverted the suspension of ", name,
             "; have it ignore the suspend flag, then resume the run");
    return true;
  }
  const v1::ActionResult* result = context.actions.Send(
      unit, key, [&](v1::Action& action) { *action.mutable_suspend() = ref; });
  if (result == nullptr || IsSuccess(*result)) return true;
  jobs.UnmarkStopped(workload);
  if (result->outcome() == v1::ActionResult::REFUSED) {
    FailUnit(context, unit, "cannot suspend ", name, ": ", result->message());
  } else {
    jobs.MarkUnsupported(name);
  }
  return true;
}

bool ReleaseJobs(const Context& context, UnitState& unit) {
  // A copy, because Release removes entries.
  for (const v1::WorkloadRef& ref : auto(unit.record().jobs())) {
    const std::string name = FormatJobName(ref);
    const JobSuspensionRegistry::Job& job = context.jobs.GetJob(name);
    const bool should_resume = job.holders.size() == 1 && !job.is_unsupported;
    if (should_resume) {
      context.jobs.BeginResume(name);
      const v1::ActionResult* result = context.actions.Send(
          unit, MakeAttemptKey(unit, "resume/", name),
          [&](v1::Action& action) { *action.mutable_resume() = ref; });
      if (result == nullptr) continue;
      if (result->outcome() == v1::ActionResult::REFUSED) {
        FailUnit(context, unit, "cannot resume ", name, ": ",
                 result->message());
        return false;
      }
    }
    context.jobs.Release(unit, name, should_resume && !context.run.is_aborting);
  }
  return unit.record().jobs().empty();
}

}  // namespace hostwave::run
