#ifndef HOSTWAVE_LIB_VERIFIER_RESOLVED_PLAN_H_
#define HOSTWAVE_LIB_VERIFIER_RESOLVED_PLAN_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/time/time.h"
#include "verifier/violations.h"
#include "workload/workloads.h"

namespace hostwave::verifier {

struct Interval {
  absl::Time start = absl::InfiniteFuture();
  absl::Time end = absl::InfinitePast();
};

struct Move {
  PodId pod;
  NodeId to;
};

struct Task {
  const v1::Task* source = nullptr;
  // The first entry of Plan.upgrades that names this task, or null.
  const v1::Upgrade* upgrade = nullptr;
  std::vector<NodeId> nodes;  // Sorted by name, with no duplicates.
  // `nodes`, or for a per-node upgrade their entire hardware units.
  std::vector<NodeId> drained_nodes;
  absl::Time start;
  absl::Time end;
  int outage_index = kNone;  // kNone only for an upgrade of a pool in service.
  // When its nodes count against budgets: its outage, or else its own times.
  Interval downtime = {start, end};
  std::vector<Move> moves;

  bool is(v1::Task::Kind kind) const { return source->kind() == kind; }
  std::string name() const { return "task " + source->id(); }
};

// A plan with its names resolved to ids. Every id and time in it is valid.
struct ResolvedPlan {
  // The task that performs or awaits the maintenance of `node`, or null.
  const Task* FindMaintenance(NodeId node) const { return maintenance[node]; }
  const Task* FindTask(absl::string_view id) const {
    const auto entry = task_indexes.find(id);
    return entry == task_indexes.end() ? nullptr : &tasks[entry->second];
  }

  const v1::Plan& source;
  std::vector<Task> tasks;
  absl::flat_hash_map<absl::string_view, int> task_indexes;  // By task id.
  std::vector<const Task*> maintenance;  // By NodeId; points into `tasks`.
  absl::flat_hash_set<PodId> moved_pods;
  absl::flat_hash_set<PodId> awaited_pods;
  NodeSet blocked;
  NodeSet late;
  std::vector<std::pair<v1::Reason, NodeId>> left_out;
};

// Reports the invalid parts of `plan` to `violations`, and omits them. `plan`
// must outlive the result.
ResolvedPlan ResolvePlan(const Fleet& fleet, const Rules& rules,
                         const v1::Plan& plan, ViolationCollector& violations);

}  // namespace hostwave::verifier

#endif  // HOSTWAVE_LIB_VERIFIER_RESOLVED_PLAN_H_
