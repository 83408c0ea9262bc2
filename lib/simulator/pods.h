#ifndef HOSTWAVE_LIB_SIMULATOR_PODS_H_
#define HOSTWAVE_LIB_SIMULATOR_PODS_H_

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "simulator/auditor.h"
#include "simulator/scheduler.h"
#include "simulator/simulated_cluster.h"

namespace hostwave::sim {

// The eviction API, and the controllers that replace deleted pods.
class Pods final : public ClusterListener {
 public:
  Pods(SimulatedCluster& cluster, Scheduler& scheduler, Auditor& auditor);

  // The driver's actions.
  v1::ActionResult EvictPod(const v1::PodRef& ref);
  v1::ActionResult DeletePod(const v1::PodRef& ref);
  void SuspendJob(const v1::WorkloadRef& ref, const std::string& run);
  void ResumeJob(const v1::WorkloadRef& ref, const std::string& run);

  // The pods that a drain of `node` must remove, sorted by name.
  std::vector<Pod> ListPodsToDrain(const std::string& node) const;
  // Evicts the pods that their PDBs allow, or with `force` all of them.
  void DrainNode(const std::string& node, bool force);
  // Has the operators of handshake PDBs release their pods on a cordoned node.
  void StartHandshakes(const std::string& node);
  // Terminates the pods of `node` with no grace period: its host is down.
  void KillPods(const std::string& node);
  // Changes the replica count of the Deployment of `pod` by `sign`.
  void ScaleWorkload(PodId pod, int sign);
  // Reverts every call of ScaleWorkload.
  void UndoScaling();

  void OnPod(PodId pod, int sign) override;

 private:
  struct Job {
    absl::flat_hash_set<PodId> pods;
    std::string suspended_by;  // A run's id; empty unless it is suspended.
    // The pods to create when it resumes, each with its gang's name.
    std::vector<std::pair<PodTemplate, std::string>> replacements;
  };
  struct StoppedGang {
    std::vector<std::pair<std::string, int>> idle_accelerators;  // By node.
    int missing_pod_count = 0;
  };
  // A StatefulSet that creates each pod only after those before it are Ready.
  struct OrderedSet {
    std::set<int> unready_ordinals;
    std::map<int, PodTemplate> replacements;  // By ordinal.
  };

  std::optional<PodId> FindPod(const v1::PodRef& ref) const;
  std::vector<Pod> CopySortedPods(std::vector<PodId> ids) const;
  PodTemplate GetTemplate(PodId id) const;
  void ReplacePod(PodTemplate source, const std::string& workload,
                  const std::string& gang);
  void CreateNextInOrder(const std::string& workload);
  PodId CreatePod(PodTemplate source, const std::string& gang);
  void TerminatePod(const Pod& pod, bool immediately);
  // `immediately` applies only to the pods on the node of `id`.
  void TerminateWithGang(PodId id, bool immediately = false);
  void RecordGangStop(const Gang& gang);
  void AuditEviction(PodId id);
  void SetSuspendedBy(const v1::WorkloadRef& ref, const std::string& run);
  void CompleteHandshake(const Pod& pod);
  void ResizeOwners(const Pod& pod, int sign);
  void AddReplica(PodTemplate source);
  void RemoveReplica(PodId id);

  SimulatedCluster& cluster_;
  const Fleet& fleet_ = cluster_.fleet();
  const Workloads& workloads_ = cluster_.workloads();
  Scheduler& scheduler_;
  Auditor& auditor_;
  // Both by workload name.
  absl::node_hash_map<std::string, Job> jobs_;
  absl::node_hash_map<std::string, OrderedSet> ordered_sets_;
  absl::flat_hash_map<std::string, StoppedGang> stopped_gangs_;
  // By GetTemplateKey: the template that each re-created pod was made from.
  absl::flat_hash_map<std::string, PodTemplate> templates_;
  std::vector<PodTemplate> removed_by_scaling_;
};

}  // namespace hostwave::sim

#endif  // HOSTWAVE_LIB_SIMULATOR_PODS_H_
