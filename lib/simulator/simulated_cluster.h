#ifndef HOSTWAVE_LIB_SIMULATOR_SIMULATED_CLUSTER_H_
#define HOSTWAVE_LIB_SIMULATOR_SIMULATED_CLUSTER_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/functional/function_ref.h"
#include "hostwave/simulator.h"
#include "policy/rules.h"
#include "simulator/random.h"
#include "workload/workloads.h"

namespace hostwave::sim {

// Combines lambdas into one visitor for std::visit.
template <typename... Lambdas>
struct Overloaded : Lambdas... {
  using Lambdas::operator()...;
};

// Is called with `sign` -1 before a pod or node is updated or removed, and with
// +1 after it is updated or added.
class ClusterListener {
 public:
  virtual ~ClusterListener() = default;
  virtual void OnPod(PodId pod, int sign) = 0;
  virtual void OnNode(NodeId /*node*/, int /*sign*/) {}
};

// The simulated API server and clock. It stores objects, keeps the status of
// PDBs current, and buffers changes until the next observation.
class SimulatedCluster {
 public:
  SimulatedCluster(Fleet fleet, Rules rules, const SimulatorOptions& options,
                   absl::Time start);

  // These references are valid for the lifetime of this object.
  const Fleet& fleet() const { return fleet_; }
  const Workloads& workloads() const { return *workloads_; }
  const v1::Durations& durations() const { return rules.policy().durations(); }
  absl::Time now() const { return now_; }

  // Notifies `listener` of every existing node and pod, then of each change.
  void AddListener(ClusterListener& listener);

  // The object in `change` must have a name.
  void Put(Change change);
  // Does nothing if the node does not exist.
  void EditNode(const std::string& name, absl::FunctionRef<void(Node&)> edit);
  void EditPod(PodId id, absl::FunctionRef<void(Pod&)> edit);
  // Absent if no pod has the namespace, name and uid of `pod`.
  std::optional<PodId> FindPod(const Pod& pod) const;
  // Recomputes the status of `pdbs`, including their expected pod counts.
  void RecountPdbs(absl::Span<const PdbId> pdbs);
  void ReportOperation(const v1::Operation& operation) {
    pending_.operations.push_back(operation);
  }

  void RunAfter(absl::Duration delay, std::function<void()> event);
  // Advances to the earliest scheduled time and runs its events. If there is
  // none by `until`, advances to `until` (if finite) and returns false.
  bool AdvanceClock(absl::Time until);
  bool has_pending_changes() const {
    return !pending_.changes.empty() || !pending_.operations.empty();
  }
  Observation TakeObservation(bool resync);

  RandomStream& GetStream(RandomSource source, absl::string_view key = "") {
    return random_streams_.GetStream(source, key);
  }
  std::string GenerateId();

  const Rules rules;
  SimulatorOptions options;

 private:
  void RebuildWorkloads();
  int CountHealthy(PdbId id) const {
    return workloads_->CountHealthy(id) + unlisted_pod_counts_[id];
  }
  void UpdatePdbStatus(PdbId id);
  void PutPod(const std::string& ns, const std::string& name,
              const Change& change);
  void PutNode(const std::string& name, const Change& change);
  void Store(const Change& change);

  Fleet fleet_;
  std::optional<Workloads> workloads_;
  // By PDB: healthy pods that its status counts but that are not in `fleet_`.
  std::vector<int> unlisted_pod_counts_;
  absl::btree_set<PdbId> changed_pdbs_;
  std::vector<ClusterListener*> listeners_;
  absl::Time now_;
  std::multimap<absl::Time, std::function<void()>> event_queue_;
  Observation pending_;
  RandomStreams random_streams_;
  int64_t last_id_ = 0;
};

using Outcome =
    v1::ActionResult;  // For its enumerators, such as Outcome::DONE.
v1::ActionResult MakeResult(v1::ActionResult::Outcome outcome,
                            const std::string& message = "");

}  // namespace hostwave::sim

#endif  // HOSTWAVE_LIB_SIMULATOR_SIMULATED_CLUSTER_H_
