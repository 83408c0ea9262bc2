#ifndef HOSTWAVE_EXAMPLES_SCHEDULER_DATACENTER_H_
#define HOSTWAVE_EXAMPLES_SCHEDULER_DATACENTER_H_

#include <map>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "hostwave/fleet.h"

// A mock of a scheduler's own state: machines that each run one task, on a
// clock that skips ahead. Six serve a model, and two train one as a gang.
class Datacenter {
 public:
  Datacenter();

  absl::Time now() const { return now_; }
  // Advances the clock until a change is pending, or to `until`.
  void WaitForChanges(absl::Time until);
  // Returns the changes since the last call, or every object if `everything`.
  std::vector<hostwave::Change> TakeChanges(bool everything);

  // Null if there is no such machine.
  hostwave::Node* Edit(const std::string& machine);
  // The task starts again once its machine is in service.
  void StopTask(const std::string& name, const std::string& uid);
  void SuspendJob(const std::string& name, const std::string& by);
  void ResumeJob(const std::string& name, const std::string& by);
  void StartRepair(const std::string& machine);

 private:
  struct Machine {
    hostwave::Node node;
    hostwave::Pod task;
    bool running = true;
    absl::Time repaired = absl::InfiniteFuture();
    bool changed = false;
  };

  void Add(const std::string& name, const std::string& pool,
           hostwave::Pod task);
  void Schedule();

  absl::Time now_ = absl::FromUnixSeconds(1803859200);  // 1 March 2027
  std::map<std::string, Machine> machines_;
  hostwave::Controller job_ = {.kind = "Job", .name = "tune"};
  bool job_changed_ = false;
  int starts_ = 0;
};

#endif  // HOSTWAVE_EXAMPLES_SCHEDULER_DATACENTER_H_
