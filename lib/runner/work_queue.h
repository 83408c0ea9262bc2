#ifndef HOSTWAVE_LIB_RUNNER_WORK_QUEUE_H_
#define HOSTWAVE_LIB_RUNNER_WORK_QUEUE_H_

#include <string>
#include <utility>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "runner/cluster_view.h"
#include "runner/unit_store.h"

namespace hostwave::run {

// Published on any change to the cluster, since a budget may have recovered.
inline constexpr char kRecoveryTopic[] = "recovery";
inline std::string PoolTopic(const std::string& pool) { return "pool/" + pool; }
inline std::string OperationTopic(const std::string& operation) {
  return "operation/" + operation;
}

// The indexes of the units to reconcile: now, at a time, or on a topic. Timers
// and subscriptions fire once, so each reconciliation requests them again.
class WorkQueue {
 public:
  explicit WorkQueue(const ClusterView& cluster) : cluster_(cluster) {}

  bool empty() const { return ready_.empty(); }
  void Enqueue(int index) { ready_.insert(index); }
  // Removes and returns the lowest index, and cancels that unit's timer.
  int Pop() {
    const int index = ready_.extract(ready_.begin()).value();
    CancelTimer(index);
    return index;
  }

  // No effect if `time` is not in the future, or the unit has an earlier timer.
  void EnqueueAt(const UnitState& unit, absl::Time time) {
    if (time <= cluster_.now() || time == absl::InfiniteFuture()) return;
    absl::Time& timer =
        timer_by_unit_.try_emplace(unit.index, time).first->second;
    if (time > timer) return;
    timers_.erase({std::exchange(timer, time), unit.index});
    timers_.emplace(time, unit.index);
  }
  bool HasTimer(const UnitState& unit) const {
    return timer_by_unit_.contains(unit.index);
  }
  absl::Time GetNextTimer() const {
    return timers_.empty() ? absl::InfiniteFuture() : timers_.begin()->first;
  }
  void EnqueueExpired() {
    while (!timers_.empty() && GetNextTimer() <= cluster_.now()) {
      Enqueue(timers_.begin()->second);
      CancelTimer(timers_.begin()->second);
    }
  }

  void Subscribe(const UnitState& unit, const std::string& topic) {
    subscribers_[topic].insert(unit.index);
  }
  void Publish(const std::string& topic) {
    if (const auto entry = subscribers_.extract(topic))
      ready_.insert(entry.mapped().begin(), entry.mapped().end());
  }

 private:
  void CancelTimer(int index) {
    if (const auto timer = timer_by_unit_.extract(index))
      timers_.erase({timer.mapped(), index});
  }

  const ClusterView& cluster_;
  absl::btree_set<int> ready_;
  absl::btree_set<std::pair<absl::Time, int>> timers_;
  absl::flat_hash_map<int, absl::Time> timer_by_unit_;
  absl::flat_hash_map<std::string, absl::flat_hash_set<int>> subscribers_;
};

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_WORK_QUEUE_H_
