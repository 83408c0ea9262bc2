#ifndef HOSTWAVE_LIB_SIMULATOR_SCHEDULER_H_
#define HOSTWAVE_LIB_SIMULATOR_SCHEDULER_H_

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "placement/capacity_index.h"
#include "simulator/simulated_cluster.h"

namespace hostwave::sim {

// A pod to create. `pod.node` and `pool` are those of the pod that it replaces.
struct PodTemplate {
  Pod pod;  // `pod.ready` is whether it will ever become Ready.
  std::string pool;
  // It can run only on `pod.node` or, once that is deleted, on a new node of
  // `pool`.
  bool pinned = false;
  bool added_by_scaling = false;
};

// Binds each pod to its old node if it fits there, otherwise by best fit. A
// node with the soft taint or in maintenance is used only if no other node
// fits.
class Scheduler final : public ClusterListener {
 public:
  explicit Scheduler(SimulatedCluster& cluster);

  // Creates the pod in phase Pending. `on_ready` may be empty.
  PodId SubmitPod(PodTemplate source, std::function<void()> on_ready = {});
  void SchedulePods();
  // Whether `node` has ever had a pod. If not, it has no free capacity.
  bool HasPodData(NodeId node) { return GetUsage(node).has_pod_data; }

  void OnPod(PodId pod, int sign) override;
  void OnNode(NodeId node, int sign) override;

 private:
  struct PendingPod : PodTemplate {
    std::function<void()> on_ready;
    bool bound = false;
  };
  using Queue = std::list<std::shared_ptr<PendingPod>>;
  // Negated accelerator, CPU and memory requests (largest first), and the pool.
  using QueueKey = std::tuple<int, int64_t, int64_t, std::string>;
  struct NodeUsage {
    Resources used;
    // A lower bound of the node's capacity, even if `allocatable` is less.
    Resources initially_used;
    bool has_pod_data = false;
  };

  NodeUsage& GetUsage(NodeId node);
  // Absent if `node` is not schedulable.
  std::optional<Resources> GetFreeCapacity(NodeId node);
  bool HasCapacity(NodeId node, const Pod& pod);
  void UpdateIndexes(NodeId node);
  bool IsPending(const PendingPod& pending) const;
  bool CanRunOn(const PendingPod& pending, NodeId node) const;
  void BindPod(const std::shared_ptr<PendingPod>& pending, NodeId node);
  void BindOrEnqueue(const std::shared_ptr<PendingPod>& pending);
  void FillFromQueue(NodeId node, Queue& queue);
  void FillFromQueues(NodeId node);

  SimulatedCluster& cluster_;
  const Fleet& fleet_ = cluster_.fleet();
  const absl::Time start_time_ = cluster_.now();
  std::vector<NodeUsage> usage_;  // By NodeId.
  CapacityIndex preferred_nodes_{fleet_};
  CapacityIndex fallback_nodes_{fleet_};
  absl::btree_set<std::pair<std::string, NodeId>> changed_nodes_;
  std::vector<std::shared_ptr<PendingPod>> new_pods_;
  absl::flat_hash_map<std::string, Queue> queues_by_old_node_;
  // By old node, if that is schedulable and has terminating pods. The capacity
  // that those release goes first to the pods that were already queued.
  absl::flat_hash_map<std::string, Queue> deferred_pods_;
  std::map<QueueKey, Queue> queues_;
};

}  // namespace hostwave::sim

#endif  // HOSTWAVE_LIB_SIMULATOR_SCHEDULER_H_
