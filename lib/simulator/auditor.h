#ifndef HOSTWAVE_LIB_SIMULATOR_AUDITOR_H_
#define HOSTWAVE_LIB_SIMULATOR_AUDITOR_H_

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "simulator/simulated_cluster.h"
#include "workload/plan_scope.h"

namespace hostwave::sim {

// Records the violations of the simulator's driver. It shares pod
// classification and policy rules with the runner, but no accounting: it could
// not detect a bug in code that they shared.
class Auditor final : public ClusterListener {
 public:
  using Mutation = absl::FunctionRef<void()>;

  // Reads each workload's floor, and the scope of the run, from `plan`.
  Auditor(SimulatedCluster& cluster, const v1::Plan& plan);

  void OnPod(PodId pod, int sign) override;
  void OnNode(NodeId node, int sign) override;

  // Runs `mutation`, and records as broken each budget that it lowers below its
  // minimum. `triggered_node` is down because the driver triggered it.
  void AttributeToDriver(Mutation mutation,
                         const std::string& triggered_node = "");
  // The same for a step of a GKE upgrade, except that replicas lost to an
  // external cause after `request_time` count as available until replaced.
  void AttributeToSurge(Mutation mutation, absl::Time request_time);
  // Runs `mutation`, and credits budgets with the replicas that they lose in
  // it.
  void AttributeToExternalCause(Mutation mutation, absl::Time cause_time);
  // The same for a `mutation` that removes `pod` with no replacement. A Job's
  // replica that loses its last pod has ended, and leaves its floors' totals.
  void AttributeRemoval(PodId pod, Mutation mutation);
  // The driver or GKE takes `node` out of service, or returns it to service.
  void BeginDisruption(const Node& node);
  void EndDisruption(const Node& node);
  void AddViolation(const auto&... message_parts) {
    audit_.add_violations(absl::StrCat(message_parts...));
  }
  void RecordKilledPod(PodId pod);
  // The desired replica count of the workload of `pod` changes by `sign`.
  void RecordScaling(PodId pod, int sign);
  // A stopped gang leaves `delta` more accelerators of `node` idle.
  void AddIdleAccelerators(const std::string& node, int delta);
  // Updates the hours, and each group's initial and lowest replica counts.
  void TakeSample();
  void RevisePlan(const v1::Plan& plan);

  v1::Audit BuildAudit() const;

 private:
  // The replicas of one workload or budget. A replica is a pod in no gang, or a
  // gang, which is available while none of its pods is missing.
  struct ReplicaGroup {
    int available = 0;
    int initial = 0;        // The first nonzero sample of `available`.
    int min_available = 0;  // The lowest sample since then.
    absl::node_hash_map<std::string, int> missing_pod_counts;  // By gang name.
  };
  // A pod's group, and its gang's entry in `missing_pod_counts` or null.
  using Membership = std::pair<ReplicaGroup*, int*>;
  struct WorkloadState {
    ReplicaGroup replicas;
    int floor = 0;  // From the plan, less the replicas removed by scaling.
    int scaling_delta = 0;
  };
  // A floor of the policy, or a default budget.
  struct ReplicaBudget {
    std::string name;
    int floor_index = kNone;  // kNone for a default budget.
    // For a workload's default budget: its owner's initial replica count.
    std::optional<int> desired_replicas;
    int scaling_delta = 0;
    ReplicaGroup replicas;
  };
  struct JobReplica {
    std::set<ReplicaBudget*> floors;  // Those whose initial count includes it.
    bool has_ended = false;
  };
  // One group of a cap of the policy, or the batch size.
  struct Cap {
    std::string name;
    int max_nodes = 0;
    int max_percent = 0;
    int node_count = 0;
    int disrupted_count = 0;
  };

  // Adds a healthy pod. Returns true if that makes a replica available.
  bool AddToGroup(PodId pod, ReplicaGroup& group);
  // Both create the entries that do not exist yet.
  std::vector<ReplicaBudget*> GetReplicaBudgets(PodId pod);
  std::vector<Cap*> GetCaps(const Node& node);
  // Whether a PDB or a floor covers `pod` or any pod of its gang.
  bool HasExplicitBudget(PodId pod) const;
  int ComputeMinReplicas(const ReplicaBudget& budget) const;
  // By budget name: its available replicas minus its minimum.
  std::map<std::string, int> ComputeMargins() const;
  void CheckBudget(const std::string& name, int available, int minimum);
  // Returns when `pod` was created or became unhealthy, if it has been
  // unhealthy until this update, and otherwise the current time.
  absl::Time TrackUnreadyTime(PodId pod, bool is_healthy);
  void ExpireCredit(const std::string& name, absl::Time unready_since);
  JobReplica* FindJobReplica(PodId pod);  // Null unless a Job controls `pod`.
  void SetEnded(JobReplica& replica, bool has_ended);
  // Whether the replica of `pod` was unhealthy, or on a node that was down,
  // before the mutation that is being attributed.
  bool WasUnavailable(PodId pod);
  void AccumulateHours();

  SimulatedCluster& cluster_;
  const Fleet& fleet_ = cluster_.fleet();
  const Workloads& workloads_ = cluster_.workloads();
  const Rules& rules_ = cluster_.rules;
  run::PlanScope scope_;
  std::optional<WidenedLimits> revised_limits_;
  v1::Audit audit_;  // Only its violations, pod counts and hours are set.

  absl::flat_hash_map<PodId, std::vector<Membership>> memberships_;
  std::vector<ReplicaGroup*> changed_groups_;  // Since the last sample.
  absl::node_hash_map<std::string, WorkloadState> workload_states_;
  absl::node_hash_map<std::string, ReplicaBudget> replica_budgets_;
  std::map<std::string, JobReplica> job_replicas_;  // By gang or pod name.
  // The ended replicas that are single pods, by their Job's namespace and name.
  std::multimap<std::pair<std::string, std::string>, JobReplica*> ended_pods_;
  absl::node_hash_map<std::string, Cap> caps_;
  absl::flat_hash_set<std::string> disrupted_nodes_;

  // The state of one call of AttributeToDriver.
  struct Attribution {
    std::string triggered_node;
    absl::flat_hash_map<GangId, bool> gang_was_unavailable;
    // The counts before the mutation, for the budgets that it affects.
    absl::flat_hash_map<PdbId, int> healthy_counts;
    absl::flat_hash_map<const ReplicaBudget*, int> available_counts;
  };
  std::optional<Attribution> attribution_;
  absl::Time surge_request_time_ = absl::InfiniteFuture();
  // By budget name: the `cause_time` of each credited replica.
  absl::flat_hash_map<std::string, std::multiset<absl::Time>> credits_;
  // Each pod's uid, and since when it is unhealthy.
  absl::flat_hash_map<PodId, std::pair<std::string, std::optional<absl::Time>>>
      unready_times_;
  std::set<std::string> credited_budgets_;
  std::set<std::string> broken_budgets_;
  std::set<std::string> broken_by_surges_;

  // Accelerator counts. `idle_count_` includes only nodes in service.
  absl::flat_hash_map<std::string, int> idle_counts_by_node_;
  int64_t idle_count_ = 0;
  int64_t in_service_count_ = 0;
  int64_t initial_in_service_count_ = 0;
  absl::Time accumulated_until_ = cluster_.now();
};

}  // namespace hostwave::sim

#endif  // HOSTWAVE_LIB_SIMULATOR_AUDITOR_H_
