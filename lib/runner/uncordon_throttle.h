#ifndef HOSTWAVE_LIB_RUNNER_UNCORDON_THROTTLE_H_
#define HOSTWAVE_LIB_RUNNER_UNCORDON_THROTTLE_H_

#include <string>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "hostwave/fleet.h"
#include "runner/unit_store.h"

namespace hostwave::run {

// Spaces the uncordons in a pool. The scheduler spreads small pods over all
// empty nodes, which can permanently leave no capacity for a large pod, and its
// budget used up. Given one node at a time, it fills each.
class UncordonThrottle {
 public:
  // These track the unscheduled pods that request accelerators.
  void AddPod(const Fleet& fleet, PodId pod);
  void RemovePod(PodId pod);
  void RemoveAllPods() { pods_by_size_.clear(); }

  void RecordUncordon(const UnitState& unit, absl::Time time);
  // When `unit` may uncordon its nodes, so that the scheduler first fills those
  // that its pool uncordoned last. InfinitePast if no delay is needed.
  absl::Time GetEarliestTime(const Fleet& fleet, const UnitState& unit) const;

 private:
  struct Uncordon {
    const UnitState* unit = nullptr;
    absl::Time time = absl::InfinitePast();
  };

  bool IsFilling(const Fleet& fleet, NodeId id) const;

  absl::btree_map<int, absl::btree_set<PodId>> pods_by_size_;
  absl::flat_hash_map<std::string, Uncordon> last_in_pool_;
};

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_UNCORDON_THROTTLE_H_
