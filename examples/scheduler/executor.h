#ifndef HOSTWAVE_EXAMPLES_SCHEDULER_EXECUTOR_H_
#define HOSTWAVE_EXAMPLES_SCHEDULER_EXECUTOR_H_

#include <set>
#include <string>
#include <utility>

#include "datacenter.h"
#include "hostwave/executor.h"

// The only code that the scheduler needs for hostwave to maintain its machines.
// It makes no decisions, and each action is idempotent.
class DatacenterExecutor final : public hostwave::Executor {
 public:
  using Action = hostwave::v1::Action;
  using Result = hostwave::v1::ActionResult;

  explicit DatacenterExecutor(Datacenter& datacenter)
      : datacenter_(datacenter) {}

  absl::StatusOr<hostwave::Observation> Observe(absl::Time until) override {
    const bool first = !std::exchange(observed_, true);
    if (!first) datacenter_.WaitForChanges(until);
    return hostwave::Observation{.now = datacenter_.now(),
                                 .resync = first,
                                 .changes = datacenter_.TakeChanges(first)};
  }

  Result Apply(const Action& action) override {
    Result result;
    result.set_outcome(ApplyAction(action));
    return result;
  }

 private:
  Result::Outcome ApplyAction(const Action& action) {
    const std::string& run = action.run();
    switch (action.kind_case()) {
      case Action::kCordon:
        return Hold(action.cordon().name(), run);
      case Action::kRelease:
        return Release(action.release().name(), run);
      case Action::kEvict:
        datacenter_.StopTask(action.evict().name(), action.evict().uid());
        return Result::DONE;
      case Action::kSuspend:
        datacenter_.SuspendJob(action.suspend().name(), run);
        return Result::DONE;
      case Action::kResume:
        datacenter_.ResumeJob(action.resume().name(), run);
        return Result::DONE;
      case Action::kStartMaintenance:
        for (const std::string& name : action.start_maintenance().nodes()) {
          datacenter_.StartRepair(name);
        }
        return Result::DONE;
      default:
        return Result::UNSUPPORTED;
    }
  }

  Result::Outcome Hold(const std::string& name, const std::string& run) {
    hostwave::Node* machine = datacenter_.Edit(name);
    if (machine == nullptr) return Result::REFUSED;
    if (machine->held_by == run) return Result::DONE;
    if (!machine->held_by.empty()) return Result::REFUSED;
    machine->held_by = run;
    if (std::exchange(machine->cordoned, true))
      cordoned_by_others_.insert(name);
    return Result::DONE;
  }

  Result::Outcome Release(const std::string& name, const std::string& run) {
    hostwave::Node* machine = datacenter_.Edit(name);
    if (machine != nullptr && machine->held_by == run) {
      machine->held_by.clear();
      machine->cordoned = cordoned_by_others_.erase(name) > 0;
    }
    return Result::DONE;
  }

  Datacenter& datacenter_;
  bool observed_ = false;
  std::set<std::string> cordoned_by_others_;
};

#endif  // HOSTWAVE_EXAMPLES_SCHEDULER_EXECUTOR_H_
