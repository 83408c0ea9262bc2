#ifndef HOSTWAVE_LIB_RUNNER_UNIT_STORE_H_
#define HOSTWAVE_LIB_RUNNER_UNIT_STORE_H_

#include <algorithm>
#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/container/node_hash_map.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "runner/records.h"

namespace hostwave::run {

// What the plan specifies for a unit, apart from its record.
struct UnitSchedule {
  std::vector<int> predecessors;  // Indexes of units that must be done first.
  std::vector<int> dependents;
  absl::Duration duration;
  // The plan waits for Google to start the maintenance, and starts the drain
  // `lead_time` before that.
  bool awaits_maintenance = false;
  absl::Duration lead_time;
  bool when_idle = false;
  bool waits_for_pods = false;
};

// A unit's stored record, and the in-memory state that does not depend on its
// workflow. Only UnitStore::Mutate can change the record.
class UnitState {
 public:
  UnitState(int unit_index, v1::Unit record)
      : index(unit_index), record_(std::move(record)) {}

  const v1::Unit& record() const { return record_; }
  const std::string& id() const { return record_.id(); }
  v1::Unit::Phase phase() const { return record_.phase(); }
  bool in_service() const { return record_.in_service(); }
  bool is_waiting() const { return phase() == v1::Unit::WAITING; }
  bool is_done() const { return phase() == v1::Unit::DONE; }
  bool is_failed() const { return record_.outcome() == v1::Unit::FAILED; }
  // Neither done nor superseded by a revised plan.
  bool is_pending() const {
    return !is_done() && record_.outcome() != v1::Unit::SUPERSEDED;
  }
  bool is_held() const { return IsHeld(record_); }
  // The current attempt only moves pods off one over-budget node.
  bool is_rebalancing() const { return !record_.crowded_node().empty(); }

  // Timeouts count from here. Not stored, so that they exclude a crash.
  absl::Time timeout_start() const { return timeout_start_; }
  void RestartTimeout(absl::Time start) { timeout_start_ = start; }

  // Why each attempt since the last progress was abandoned because of a budget.
  const std::vector<std::string>& blockers() const { return blockers_; }
  void RecordBlockedAttempt(std::string reason) {
    blockers_.push_back(std::move(reason));
  }
  void ClearBlockedAttempts() { blockers_.clear(); }

  const int index;  // In the UnitStore. A lower index is admitted first.
  UnitSchedule schedule;
  // It belongs to an earlier plan, so it may finish but never starts again.
  bool is_inherited = false;
  // Set by admission: how much longer the drain takes since pods must leave in
  // batches, and whether Google's start time passed while the unit waited.
  absl::Duration rate_limit_delay;
  bool missed_due_time = false;
  // Set by ClusterWatcher: the pods bound to its cordoned nodes in this
  // attempt, by controller name.
  absl::flat_hash_map<std::string, int> arrival_counts;

 private:
  friend class UnitStore;
  v1::Unit record_;
  absl::Time timeout_start_;
  std::vector<std::string> blockers_;
};

// A class's own state for each unit, by UnitState::index.
template <typename T>
using PerUnit = absl::node_hash_map<int, T>;

// When a change to a record reaches the ProgressStore.
enum class Persist { kInThisStep, kWithNextWrite };

// Owns the units, indexes them by node, and tracks which records must be
// written. References to units stay valid.
class UnitStore {
 public:
  UnitStore() = default;
  UnitStore(UnitStore&&) = default;  // Not copyable: `by_node_` has pointers.

  auto begin(this auto& self) { return self.units_.begin(); }
  auto end(this auto& self) { return self.units_.end(); }
  int size() const { return static_cast<int>(units_.size()); }
  UnitState& operator[](int index) { return units_[index]; }

  UnitState& Add(v1::Unit record) {
    return units_.emplace_back(size(), std::move(record));
  }
  // Adds a unit with the record, schedule and dependencies of `source`.
  UnitState& AddCopy(const UnitState& source) {
    UnitState& copy = Add(source.record());
    copy.schedule = source.schedule;
    copy.RestartTimeout(source.timeout_start());
    for (int index : copy.schedule.predecessors)
      units_[index].schedule.dependents.push_back(copy.index);
    for (int index : copy.schedule.dependents)
      units_[index].schedule.predecessors.push_back(copy.index);
    return copy;
  }

  v1::Unit& Mutate(UnitState& unit, Persist persist = Persist::kInThisStep) {
    if (persist == Persist::kInThisStep) MarkDirty(unit);
    return unit.record_;
  }
  void MarkDirty(const UnitState& unit) { dirty_.insert(unit.index); }
  bool has_changes() const { return !dirty_.empty(); }
  // Appends the dirty records to `changes`, and marks them clean.
  void FlushChanges(v1::Progress& changes) {
    for (int index : std::exchange(dirty_, {}))
      *changes.add_units() = units_[index].record();
  }

  // The units that contain `node`, except those that were done when loaded.
  absl::Span<UnitState* const> FindByNode(const std::string& node) const {
    const auto entry = by_node_.find(node);
    if (entry == by_node_.end()) return {};
    return entry->second;
  }
  // Returns false if `unit` is already indexed under `node`.
  bool IndexNode(const std::string& node, UnitState& unit) {
    if (std::ranges::contains(by_node_[node], &unit)) return false;
    by_node_[node].push_back(&unit);
    return true;
  }
  void ReindexNode(const std::string& node, UnitState& from, UnitState& to) {
    std::ranges::replace(by_node_[node], &from, &to);
  }

 private:
  std::deque<UnitState> units_;
  absl::flat_hash_map<std::string, absl::InlinedVector<UnitState*, 1>> by_node_;
  absl::btree_set<int> dirty_;
};

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_UNIT_STORE_H_
