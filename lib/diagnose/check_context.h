#ifndef HOSTWAVE_LIB_DIAGNOSE_CHECK_CONTEXT_H_
#define HOSTWAVE_LIB_DIAGNOSE_CHECK_CONTEXT_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "hostwave/fleet.h"
#include "hostwave/v1/plan.pb.h"
#include "policy/rules.h"
#include "workload/workloads.h"

namespace hostwave {

// The accelerator nodes of one pool.
struct AcceleratorPool {
  std::string name;                  // Empty for nodes that name no pool.
  const NodePool* config = nullptr;  // Null if it is not in the input.
  std::vector<NodeId> nodes;         // By name.
};

// The live pods of one workload, or of one group of a policy's floor.
struct App {
  std::string name;  // "Deployment serving/llama", "Model serving/model=llama"
  const Workload* workload = nullptr;  // Null for a group of several.
  std::vector<PodId> pods;             // By name; never empty.
  const Pod* first_pod = nullptr;
  std::vector<NodeId> hosts;          // Its accelerator nodes, by name.
  bool is_service = false;            // Its pods are replicas.
  bool is_job = false;                // Its pods have an owner, and run once.
  bool requests_accelerator = false;  // True if any pod does.
  int replicas = 0;                   // A gang counts as one.
  absl::Duration grace_period;        // The maximum over its pods.

  bool has_gangs() const { return replicas < std::ssize(pods); }
  bool is_serving() const { return requests_accelerator && is_service; }
  bool is_training() const { return requests_accelerator && is_job; }
};

// Indexes of a fleet that all check rules share. Every list is sorted by name.
// The constructor's arguments must outlive it.
class CheckContext {
 public:
  CheckContext(const Fleet& fleet, const Rules& rules, absl::Time now,
               const v1::Plan& plan = v1::Plan::default_instance());
  CheckContext(const CheckContext&) = delete;

  const Fleet& fleet() const { return fleet_; }
  const Rules& rules() const { return rules_; }
  const Workloads& workloads() const { return workloads_; }
  absl::Time now() const { return now_; }
  // The plan for the pending events; empty if there are none.
  const v1::Plan& plan() const { return plan_; }

  const std::vector<AcceleratorPool>& pools() const { return pools_; }
  // The accelerator nodes.
  const NodeSet& hosts() const { return hosts_; }
  // The nodes of pools that have no accelerators.
  const NodeSet& cpu_nodes() const { return cpu_nodes_; }
  // Excludes the namespaces that GKE manages, which users cannot change.
  const std::vector<App>& apps() const { return apps_; }
  // Serving apps on accelerators: the floors' groups, then other workloads.
  const std::vector<App>& models() const { return models_; }

  // An id shared by accelerator nodes that go down together; kNone for others.
  NodeId GetUnitId(NodeId node) const { return units_[node]; }
  // The accelerator node that `pod` is on, if any.
  std::optional<NodeId> FindHost(PodId pod) const;
  // The maximum number of pods of `app` that stop when one hardware unit goes
  // down, including all pods of each affected gang.
  int GetMaxPodLoss(const App& app) const;
  // The labels that all pods of `app` have, and will have after a rollout.
  Labels GetSharedLabels(const App& app) const;
  // Those labels as a selector; empty if it would also match another app.
  std::string BuildSelector(const App& app) const;

 private:
  void FindPools();
  void FindApps();
  void FindModels();
  void ComputeAttributes(App& app) const;

  const Fleet& fleet_;
  const Rules& rules_;
  const absl::Time now_;
  const v1::Plan& plan_;
  const Workloads workloads_;
  std::vector<AcceleratorPool> pools_;
  NodeSet hosts_;
  NodeSet cpu_nodes_;
  std::vector<NodeId> units_;
  std::vector<App> apps_;
  std::vector<App> models_;
  // Keyed by "NAMESPACE KEY=VALUE", for each label of an app's first pod.
  absl::flat_hash_map<std::string, std::vector<const App*>> apps_by_label_;
};

// Whether `taint` blocks scheduling and is not a transient node state.
bool IsPersistentTaint(const Taint& taint);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_DIAGNOSE_CHECK_CONTEXT_H_
