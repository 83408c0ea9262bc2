#ifndef HOSTWAVE_LIB_WORKLOAD_PLAN_SCOPE_H_
#define HOSTWAVE_LIB_WORKLOAD_PLAN_SCOPE_H_

#include <string>

#include "absl/container/flat_hash_set.h"
#include "hostwave/fleet.h"
#include "hostwave/v1/plan.pb.h"
#include "workload/workloads.h"

namespace hostwave::run {

// The pods whose termination by a host outage counts against a run of a plan. A
// plan with no task and no blocked node has every pod in its scope.
class PlanScope {
 public:
  explicit PlanScope(const v1::Plan& plan) {
    for (const v1::Task& task : plan.tasks())
      nodes_.insert(task.nodes().begin(), task.nodes().end());
    for (const v1::Refusal& refusal : plan.blocked())
      nodes_.insert(refusal.nodes().begin(), refusal.nodes().end());
    for (const v1::WorkloadImpact& workload : plan.workloads())
      workloads_.insert(workload.name());
  }

  // Call at the run's start: no plan can protect the pods of these hosts.
  void ExcludeHostsInMaintenance(const Fleet& fleet) {
    for (const NodeId id : fleet.nodes().ids()) {
      const Node& node = fleet.node(id);
      if (node.maintenance_active) excluded_nodes_.insert(node.name);
    }
  }

  bool Contains(const Fleet& fleet, const Workloads& workloads,
                PodId id) const {
    const std::string& node = fleet.pod(id).node;
    if (excluded_nodes_.contains(node)) return false;
    return nodes_.empty() || nodes_.contains(node) ||
           workloads_.contains(
               workloads.workload(workloads.pod(id).workload).name);
  }

 private:
  absl::flat_hash_set<std::string> nodes_;
  absl::flat_hash_set<std::string> workloads_;
  absl::flat_hash_set<std::string> excluded_nodes_;
};

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_WORKLOAD_PLAN_SCOPE_H_
