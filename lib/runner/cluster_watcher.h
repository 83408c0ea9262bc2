#ifndef HOSTWAVE_LIB_RUNNER_CLUSTER_WATCHER_H_
#define HOSTWAVE_LIB_RUNNER_CLUSTER_WATCHER_H_

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "runner/availability.h"
#include "runner/budget_holds.h"
#include "workload/plan_scope.h"

namespace hostwave::run {

// Applies observations to the ClusterView, and enqueues the affected units.
class ClusterWatcher {
 public:
  ClusterWatcher(const Context& context, ClusterView& cluster,
                 AdmissionQueue& queue, BudgetHolds& holds, Rules rules,
                 const v1::Plan& plan, const v1::Progress& progress);

  absl::Status Observe(Observation observation);

  AvailabilityTracker& availability() { return availability_; }
  // Pods that were running when their host went down, in this run so far.
  int killed_pod_count() const { return killed_pod_count_; }
  // Both cover all hosts of the cluster, whoever started their maintenance.
  bool is_any_host_down() const { return !hosts_in_maintenance_.empty(); }
  absl::Time last_return_time() const { return last_return_time_; }

 private:
  absl::Status Resync(std::vector<Change> changes);
  absl::Status Apply(Change change);
  // Called before the ledger applies the change.
  void BeforeChange(const Pod& pod);
  void BeforeChange(const Node& node);
  void BeforeChange(const Controller& controller);
  void BeforeChange(const Removal& removal);
  void BeforeChange(const ResourceSlice& slice) { changed_node_ = slice.node; }
  void BeforeChange(const Instance& vm) { changed_node_ = vm.name; }
  void BeforeChange(const auto&) {}

  void OnNodeChanged(const std::string& name);
  void OnPodsChanged(const std::string& node);
  // `update` is the new version of the pod, or null if it is removed.
  void RemoveOldVersion(const std::string& ns, const std::string& name,
                        const Pod* update);
  AvailabilityTracker::Cause FindCause(PodId id, const Pod* update) const;
  void CountArrival(const Pod& pod);
  void AddPod(PodId pod);
  void RemovePod(PodId pod, AvailabilityTracker::Cause cause);

  const Context& context_;
  ClusterView& cluster_;
  AdmissionQueue& admission_queue_;
  BudgetHolds& holds_;
  const Rules rules_;
  const std::string cluster_uid_;
  std::vector<std::pair<std::string, std::string>> changed_pods_;  // {ns, name}
  std::optional<std::string> changed_node_;  // By the change being applied.
  AvailabilityTracker availability_;
  PlanScope scope_;
  int killed_pod_count_;
  // The budgets that count replicas, with their count at plan time.
  std::vector<std::pair<std::string, int>> planned_replicas_;
  absl::flat_hash_set<std::string> hosts_in_maintenance_;
  absl::Time last_return_time_ = absl::InfinitePast();
};

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_CLUSTER_WATCHER_H_
