#ifndef HOSTWAVE_LIB_RUNNER_AVAILABILITY_H_
#define HOSTWAVE_LIB_RUNNER_AVAILABILITY_H_

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "hostwave/v1/run.pb.h"
#include "workload/workloads.h"

namespace hostwave::run {

// Records the lowest availability of each workload of the plan while
// maintenance disrupts it. A replica is a pod, or a gang with all its pods. A
// job that ends or a service that is scaled down is not a disruption, and
// lowers the floor accordingly.
class AvailabilityTracker {
 public:
  // Why a pod may be about to stop.
  enum class Cause { kOther, kMaintenance, kCompletion };

  AvailabilityTracker(const v1::Plan& plan, const v1::Progress& progress);

  // The pod must not have been added already.
  void AddPod(const Workloads& workloads, PodId pod);
  // Call it before any change to the pod.
  void RemovePod(PodId pod, Cause cause);
  void RemoveAllPods();
  // For a run that resumes with nodes held, and so did not see their pods stop.
  void AssumeServicesDisrupted();

  // The records that have changed since the last call, sorted by name.
  std::vector<v1::Availability> TakeChanges(const Workloads& workloads);
  void AppendRecords(v1::Progress& progress) const;

 private:
  struct GangCounts {
    int size = 0;
    int healthy_count = 0;
    bool is_available = false;
  };
  struct Entry {
    v1::Availability record;
    bool is_recorded = false;
    bool is_service = false;
    int planned_replicas = 0;
    int planned_floor = 0;
    bool has_seen_owner = false;
    int available_count = 0;
    // Set during a disruption: `available_count` before it.
    std::optional<int> initial_count;
    absl::node_hash_map<std::string, GangCounts> gangs;  // By name.
  };
  struct CountedPod {
    Entry* entry = nullptr;      // Null if the pod is not counted.
    GangCounts* gang = nullptr;  // Null if the pod is in no gang.
  };

  void UpdateCounts(const CountedPod& pod, int delta);
  static int ComputeFloor(const Workloads& workloads, Entry& entry);

  std::deque<Entry> entries_;
  absl::flat_hash_map<std::string, Entry*> planned_entries_;  // By name.
  std::vector<CountedPod> pods_;                              // By PodId.
  absl::flat_hash_set<Entry*> changed_entries_;
};

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_AVAILABILITY_H_
