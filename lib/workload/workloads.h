#ifndef HOSTWAVE_LIB_WORKLOAD_WORKLOADS_H_
#define HOSTWAVE_LIB_WORKLOAD_WORKLOADS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "base/typed_index.h"
#include "hostwave/fleet.h"
#include "policy/rules.h"
#include "workload/pdb_tracker.h"
#include "workload/role.h"

namespace hostwave {

// Dense ids in insertion order: sort by name wherever the order is visible.
using WorkloadId = TypedIndex<struct WorkloadTag>;
using GangId = TypedIndex<struct GangTag>;
using ApplicationId = TypedIndex<struct ApplicationTag>;
// An equivalence class of pods, which share one PodClassification.
using PodClassId = TypedIndex<struct PodClassTag>;

struct Workload {
  std::string name;  // "Deployment serving/llama"
  std::string ns;
  OwnerRef owner;
  // It is stopped by suspending `owner`; otherwise its pods are evicted.
  bool suspend = false;
  bool has_gangs = false;          // Some of its pods are in gangs.
  bool has_unknown_owner = false;  // As in Role.
  // Of a StatefulSet: the pods that are neither Ready nor terminating.
  absl::flat_hash_set<PodId> unready_pods;
};

struct Gang {
  std::string name;  // "JobSet research/train"
  // The first by name, if its pods have several.
  WorkloadId workload = kNone;
  // One replica of a serving workload; otherwise a job.
  bool serving = false;
  int size = 0;  // The declared pod count; 0 if unknown.
  absl::flat_hash_set<PodId> pods;
};

struct PodClassification {
  PodKind kind = PodKind::kIgnored;
  // Ready and not terminating, as the disruption controller counts it. A
  // replica under no PDB need only be Running while no peer has been Ready.
  bool healthy = false;
  bool replica = false;  // As in Role.
  // It is stopped only at the last safe time, by `when_idle` or an annotation.
  bool awaited = false;
  // A handshake PDB selects it: see Rules::IsHandshake.
  bool awaits_handshake = false;
  // It is a StatefulSet's, and in no gang.
  bool has_ordinal = false;
  bool tolerates_cordon = false;
  // Copies of the Pod fields that the planner reads for every pod. Pod is
  // large, and reading it node by node misses the cache each time.
  bool terminating = false;
  bool finished = false;
  bool requests_accelerator = false;
  bool has_volumes = false;  // An emptyDir on disk, a hostPath or a claim.
  // Only labels, taints and resources limit where it runs.
  bool portable = false;
  // It has anti-affinity or DRA claims, whose effect on its node is unmodeled.
  bool has_unmodeled_effects = false;
  Resources requests;
  absl::Duration grace_period;
  WorkloadId workload = kNone;  // kNone only for an ignored pod.
  GangId gang = kNone;
  absl::InlinedVector<PdbId, 2> pdbs;
  absl::InlinedVector<ApplicationId, 2> applications;

  // A drain would have to stop it.
  bool live() const { return kind != PodKind::kIgnored && !terminating; }
};

// Sorts `pods` by namespace and name.
void SortPods(const Fleet& fleet, std::vector<PodId>& pods);

// The number at the end of a StatefulSet pod's name; 0 if there is none.
int ParseOrdinal(const Pod& pod);

// Classifies a fleet's pods into workloads, gangs and PDBs, for the ledger, the
// verifier and the checks. It is independent of holds and plans. `fleet` and
// `rules` must outlive it. Not thread-safe.
class Workloads {
 public:
  // `peers` is the peers() of an earlier instance for this fleet.
  Workloads(const Fleet& fleet, const Rules& rules, PeerIndex peers = {});

  const PeerIndex& peers() const { return peers_; }
  // Why the pod has its kind and gang, as a predicate to follow its name.
  std::string ExplainClassification(PodId id) const;
  // For a fragile pod, as in Role.
  std::string GetFragility(PodId id) const { return GetRole(id).fragility; }

  const PodClassification& pod(PodId id) const {
    return classes_[class_by_pod_[id]].classification;
  }
  PodClassId GetPodClass(PodId id) const { return class_by_pod_[id]; }
  const Workload& workload(WorkloadId id) const { return workloads_[id]; }
  const Gang& gang(GangId id) const { return gangs_[id]; }
  const Pdb& pdb(PdbId id) const { return pdbs_[id].pdb; }
  const std::string& application_name(ApplicationId id) const {
    return application_names_[id];
  }
  // Whether any pod has ever been classified as `awaited`.
  bool has_awaited_pods() const { return has_awaited_pods_; }
  int workload_count() const { return static_cast<int>(workloads_.size()); }
  int gang_count() const { return static_cast<int>(gangs_.size()); }
  int pdb_count() const { return pdbs_.size(); }
  // Nullopt unless a pod has belonged to the workload with this Workload::name.
  std::optional<WorkloadId> FindWorkload(absl::string_view name) const;

  // The node that the pod is on or, for a gang's unscheduled pod, pinned to.
  std::optional<NodeId> FindAssignedNode(PodId id) const;
  // The gangs' unscheduled pods that are pinned to the node, in no order.
  absl::Span<const PodId> GetPinnedPods(NodeId node) const;

  PdbState GetPdbState(PdbId id) const { return pdbs_.GetState(id); }
  // How many pods it selects, and how many of them are healthy.
  int CountSelected(PdbId id) const { return pdbs_[id].selected; }
  int CountHealthy(PdbId id) const { return pdbs_[id].healthy; }
  Eviction PredictEviction(PodId id) const {
    return pdbs_.PredictEviction(fleet_.pod(id), pod(id).pdbs);
  }
  // The owner's `replicas`, in which a gang counts as one; nullopt if unknown.
  std::optional<int> GetDesiredReplicas(WorkloadId id) const;
  // Whether the pod's StatefulSet creates it only after those with lower
  // ordinals are Ready. That is the default, so it is assumed of a StatefulSet
  // that is not in the fleet.
  bool IsOrdered(PodId id) const;
  // The pod with the lowest ordinal that keeps this one from being re-created,
  // apart from those that `will_recover`.
  std::optional<PodId> FindUnreadyPredecessor(
      PodId id, absl::FunctionRef<bool(PodId)> will_recover) const;
  // The leader of the pod's group, if it is not terminating and evicting this
  // pod first would use one of the group's limited restarts.
  std::optional<PodId> FindLeaderToEvictFirst(PodId id) const;

  // Call RemovePod before a pod changes, and AddPod after. The pod then has its
  // own class, whose id may be reused. If peers() is stale afterwards, other
  // pods need to be reclassified.
  void RemovePod(PodId id);
  void AddPod(PodId id);
  // Returns false if `pdb` is new or has another selector: rebuild this object.
  bool UpdatePdb(const Pdb& pdb) { return pdbs_.Update(pdb); }

 private:
  // The class of unused pod ids.
  static constexpr PodClassId kEmptyClass{0};

  struct PodClass {
    PodClassification classification;
    int scale = kNone;  // From PdbTracker::InternScale.
    int size = 0;
  };

  void ClassifyPods();
  Role GetRole(PodId id) const {
    return DeriveRole(fleet_, rules_, fleet_.pod(id), peers_);
  }
  bool IsRunningWithoutReadyPeer(const Pod& pod,
                                 const PodClassification& classification);
  // Empty unless the pod is one of GetPinnedPods.
  absl::string_view GetPinnedNodeName(PodId id) const;
  PodClassId CreateClass(const Pod& pod);
  void AddToClass(PodId id, PodClassId pod_class);
  void UpdatePdbCounters(const PodClass& pod_class, int delta);
  WorkloadId InternWorkload(const Pod& pod, const Role& role);
  GangId InternGang(const Pod& pod, const Role& role, WorkloadId workload);

  const Fleet& fleet_;
  const Rules& rules_;
  // Classifying a pod again does not change it.
  mutable PeerIndex peers_;
  bool has_awaited_pods_ = false;
  std::vector<PodClassId> class_by_pod_;
  std::vector<PodClass> classes_;
  std::vector<PodClassId> free_class_ids_;
  std::vector<Workload> workloads_;
  std::vector<Gang> gangs_;
  PdbTracker pdbs_;
  absl::flat_hash_map<std::string, std::vector<PodId>> pinned_by_node_;
  absl::flat_hash_map<std::string, int> workload_ids_;
  std::vector<std::string> application_names_;
  absl::flat_hash_map<std::string, int> application_ids_;
  absl::flat_hash_map<std::string, int> gang_ids_;
};

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_WORKLOAD_WORKLOADS_H_
