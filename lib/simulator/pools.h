#ifndef HOSTWAVE_LIB_SIMULATOR_POOLS_H_
#define HOSTWAVE_LIB_SIMULATOR_POOLS_H_

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "simulator/auditor.h"
#include "simulator/hosts.h"
#include "simulator/pods.h"
#include "simulator/scheduler.h"
#include "simulator/simulated_cluster.h"

namespace hostwave::sim {

// GKE's operations on node pools. An upgrade is a sliding window over one zone
// at a time, with no pause. Only a node replaced in place keeps its name.
class Pools {
 public:
  Pools(SimulatedCluster& cluster, Scheduler& scheduler, Pods& pods,
        Hosts& hosts, Auditor& auditor)
      : cluster_(cluster),
        scheduler_(scheduler),
        pods_(pods),
        hosts_(hosts),
        auditor_(auditor) {}

  v1::ActionResult ReadPool(const std::string& name);
  v1::ActionResult SetSurge(const v1::SetSurge& request);
  v1::ActionResult UpgradePool(const std::string& name,
                               const std::string& version,
                               const std::set<std::string>& listed_nodes = {});
  v1::ActionResult DeletePool(const v1::DeletePool& request);
  v1::ActionResult CreatePool(const v1::CreatePool& request);
  v1::ActionResult CreateTrial(const v1::TrialPool& request);
  v1::ActionResult DeleteTrial(const std::string& name);
  v1::ActionResult FollowOperation(const std::string& name);
  v1::ActionResult CancelOperation(const std::string& name);

 private:
  // A node and its DaemonSet pods, from which its replacement is created.
  struct NodeTemplate {
    Node node;
    std::vector<Pod> daemons;
  };
  struct Rollout {
    absl::Time request_time;
    std::vector<std::string> queue;  // The nodes to upgrade, in reverse order.
    // Of the steps in progress.
    std::string zone;
    int step_count = 0;
    int surge_count = 0;
    // Once it is set, no further step begins.
    std::optional<std::string> error;
  };
  struct Pool {
    std::string name;
    v1::SurgeSettings surge;
    std::string running_operation;
    std::optional<Rollout> rollout;
    bool autopilot_managed = false;
    bool trial_accepted = false;
    bool deleted = false;
    bool deletion_accepted = false;  // Stays true after re-creation.
    std::string version;
    std::vector<NodeTemplate> deleted_nodes;
  };
  // The replacement of one node, or of all nodes of a multi-host slice.
  struct Step {
    std::vector<NodeTemplate> old_nodes;
    bool surge = false;
    absl::Time earliest_end;
  };

  Pool* FindPool(const std::string& name);
  // The response to a request if `pool` is null, has an operation running, or
  // its `deleted` differs from `expect_deleted`.
  static std::optional<v1::ActionResult> FindRejection(
      const Pool* pool, bool expect_deleted = false);
  v1::ActionResult BeginOperation(Pool& pool);
  void EndOperation(Pool& pool, std::optional<std::string> error = {});
  std::vector<std::string> ListNodeNames(const Pool& pool) const;
  void AuditDrained(const std::string& node, absl::string_view action);
  NodeTemplate MakeTemplate(const std::string& node) const;
  void CreateNode(NodeTemplate source, const std::string& version,
                  bool keep_name = false);
  void DeleteNode(const std::string& node);
  void FillWindow(Pool& pool);
  void BeginStep(Pool& pool);
  void DrainStep(Pool& pool, const Step& step, absl::Time force_time);
  void EndStep(Pool& pool, const Step& step);

  SimulatedCluster& cluster_;
  const Fleet& fleet_ = cluster_.fleet();
  Scheduler& scheduler_;
  Pods& pods_;
  Hosts& hosts_;
  Auditor& auditor_;
  std::map<std::string, Pool> pools_;
  std::map<std::string, v1::Operation> operations_;
};

}  // namespace hostwave::sim

#endif  // HOSTWAVE_LIB_SIMULATOR_POOLS_H_
