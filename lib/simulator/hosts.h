#ifndef HOSTWAVE_LIB_SIMULATOR_HOSTS_H_
#define HOSTWAVE_LIB_SIMULATOR_HOSTS_H_

#include <functional>
#include <string>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "simulator/auditor.h"
#include "simulator/pods.h"
#include "simulator/simulated_cluster.h"

namespace hostwave::sim {

// Cordons, and host maintenance as measured on GKE with graceful termination
// off. Each `name` is a node's name.
class Hosts {
 public:
  Hosts(SimulatedCluster& cluster, Pods& pods, Auditor& auditor);

  // The driver's actions.
  v1::ActionResult CordonNode(const std::string& name, const std::string& run);
  void ReleaseNode(const std::string& name, const std::string& run);
  v1::ActionResult TriggerMaintenance(const v1::StartMaintenance& request);
  void WithdrawMaintenance(const std::string& name);

  // Schedules the node's event for its start time, or continues an ongoing one.
  void ScheduleMaintenance(const std::string& name);
  void DrainExternally(const std::string& name, absl::Duration duration);
  void CancelMaintenance(const std::string& name);
  void RecoverDeadHosts();
  // Call when the node is deleted: a new node with its name has another host.
  void RemoveHost(const std::string& name);

 private:
  enum class Stage { kUp, kRequested, kShutdownPending, kDown, kStarting };
  struct Host {
    int generation = 0;  // How often a node of this name has been deleted.
    absl::Time maintenance_start;
    Stage stage = Stage::kUp;
    bool triggered = false;  // By the driver.
    bool was_cordoned = false;
    // What the node registers again after its maintenance.
    std::vector<DeviceCount> extended_resources;
    std::vector<ResourceSlice> slices;
    Resources allocatable;
  };

  void AuditTrigger(const Node& node, bool by_sub_block);
  // Calls `event` after `delay`, unless the node is deleted first.
  void RunAfter(const std::string& name, absl::Duration delay,
                std::function<void()> event);
  void RequestMaintenance(const std::string& name);
  void BeginMaintenance(const std::string& name);
  void StopHost(const std::string& name);
  void StartHost(const std::string& name);

  SimulatedCluster& cluster_;
  const Fleet& fleet_ = cluster_.fleet();
  Pods& pods_;
  Auditor& auditor_;
  absl::node_hash_map<std::string, Host> hosts_;
  std::vector<std::string> dead_hosts_;
  // Nodes whose hardware unit AuditTrigger has checked, which it does once.
  absl::flat_hash_set<std::string> audited_nodes_;
};

}  // namespace hostwave::sim

#endif  // HOSTWAVE_LIB_SIMULATOR_HOSTS_H_
