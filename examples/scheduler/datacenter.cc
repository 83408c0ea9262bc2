#include "datacenter.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace {

constexpr absl::Duration kRepairTime = absl::Hours(3);

}  // namespace

Datacenter::Datacenter() {
  for (int i = 0; i < 6; ++i) {
    Add(absl::StrCat("serve-", i), "serve",
        {.labels = {{"model", "llama"}},
         .controller = {.kind = "ReplicaSet", .name = "llama"}});
  }
  for (int i = 0; i < 2; ++i) {
    Add(absl::StrCat("train-", i), "train",
        {.controller = {.kind = job_.kind, .name = job_.name}, .gang = "tune"});
  }
}

void Datacenter::Add(const std::string& name, const std::string& pool,
                     hostwave::Pod task) {
  task.name = task.uid = "task-on-" + name;
  task.node = name;
  task.requests.gpus = 8;
  hostwave::Node node = {.name = name,
                         .hardware = {.pool = pool},
                         .allocatable = {.gpus = 8, .pods = 1},
                         .boot_id = "first"};
  node.maintenance.emplace().start = now_ + absl::Hours(14 * 24);
  machines_[name] = {std::move(node), std::move(task)};
}

void Datacenter::WaitForChanges(absl::Time until) {
  Schedule();
  if (job_changed_) return;
  for (const auto& [name, machine] : machines_) {
    until = std::min(until, machine.changed ? now_ : machine.repaired);
  }
  now_ = std::max(now_, until);
  for (auto& [name, machine] : machines_) {
    if (machine.repaired > now_) continue;
    machine.repaired = absl::InfiniteFuture();
    machine.node.ready = true;
    machine.node.boot_id = "repaired";
    machine.node.maintenance.reset();
    machine.changed = true;
  }
}

void Datacenter::Schedule() {
  for (auto& [name, machine] : machines_) {
    const bool suspended = job_.suspended && !machine.task.gang.empty();
    const bool open = machine.node.ready && !machine.node.cordoned;
    const bool runs = !suspended && (machine.running || open);
    if (runs == machine.running) continue;
    machine.running = runs;
    machine.changed = true;
    if (runs) machine.task.uid = absl::StrCat("start-", ++starts_);
  }
}

std::vector<hostwave::Change> Datacenter::TakeChanges(bool everything) {
  std::vector<hostwave::Change> pending_changes;
  if (std::exchange(job_changed_, false) || everything)
    pending_changes.push_back(job_);
  for (auto& [name, machine] : machines_) {
    if (!std::exchange(machine.changed, false) && !everything) continue;
    pending_changes.push_back(machine.node);
    hostwave::Pod task = machine.task;
    if (!machine.running) {  // It waits in the queue.
      task.uid += "-queued";
      task.node.clear();
      task.phase = hostwave::PodPhase::kPending;
      task.ready = false;
    }
    pending_changes.push_back(std::move(task));
  }
  return pending_changes;
}

hostwave::Node* Datacenter::Edit(const std::string& machine) {
  const auto found = machines_.find(machine);
  if (found == machines_.end()) return nullptr;
  found->second.changed = true;
  return &found->second.node;
}

void Datacenter::StopTask(const std::string& name, const std::string& uid) {
  for (auto& [unused, machine] : machines_) {
    if (machine.task.name != name || machine.task.uid != uid) continue;
    machine.running = false;
    machine.changed = true;
  }
}

void Datacenter::SuspendJob(const std::string& name, const std::string& by) {
  if (name != job_.name || job_.suspended) return;
  job_.suspended = job_changed_ = true;
  job_.held_by = by;
}

void Datacenter::ResumeJob(const std::string& name, const std::string& by) {
  if (name != job_.name || job_.held_by != by) return;
  job_.suspended = false;
  job_.held_by.clear();
  job_changed_ = true;
}

void Datacenter::StartRepair(const std::string& machine) {
  hostwave::Node* node = Edit(machine);
  if (node == nullptr || !node->pending()) return;
  node->maintenance->ongoing = true;
  node->ready = false;
  machines_[machine].repaired = now_ + kRepairTime;
}
