#ifndef HOSTWAVE_LIB_RUNNER_ADMISSION_QUEUE_H_
#define HOSTWAVE_LIB_RUNNER_ADMISSION_QUEUE_H_

#include <optional>
#include <string>
#include <utility>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "runner/unit_queries.h"

namespace hostwave::run {

// Each check of a unit starts from kInactive.
enum class AdmissionState {
  kInactive,   // Not waiting, or waiting for a predecessor or for the gate.
  kScheduled,  // Its start time is in the future.
  kBlocked,    // A check that involves no budget has failed.
  kReady,      // It has passed those checks.
  kDeferred,   // From kReady: it lets all other units go first.
  kRefused,    // From kReady: the budgets do not allow it now.
};

// The admission state of every unit, and the order in which units are tried. A
// refused unit waits in the queue of one budget, and is tried again when that
// budget recovers. So the cost of a step depends on what has changed, not on
// how many units wait.
class AdmissionQueue {
 public:
  struct Entry {
    AdmissionState state = AdmissionState::kInactive;
    StartTime start;  // From the last check that computed it.
    // In kRefused: the budget that it waits for, if any, and its demand on it.
    std::optional<std::string> budget;
    int demand = 0;
    bool may_defer = true;
  };
  using UnitsByTime = absl::btree_set<std::pair<absl::Time, int>>;

  explicit AdmissionQueue(const Context& context) : context_(context) {}

  const Entry& GetEntry(const UnitState& unit) { return entries_[unit.index]; }
  // Whether any unit waits for a point in time.
  bool has_timed_units() const { return !timed_.empty(); }
  // The units in kBlocked, kDeferred or kRefused.
  const absl::btree_set<int>& rejected() const { return rejected_; }
  bool are_all_rejected_deferred() const {
    return rejected_.size() == deferred_.size();
  }
  // The units that must start at their planned start, by that time.
  const UnitsByTime& urgent() const { return urgent_; }
  // The lowest index in the queue of `budget`.
  std::optional<int> GetFirstWaiter(const std::string& budget) const;

  // The state transitions. `reason` becomes the unit's message.
  void Deactivate(const UnitState& unit);
  void MarkReady(const UnitState& unit) {
    SetState(unit, AdmissionState::kReady);
  }
  void Schedule(UnitState& unit, absl::Time time, const std::string& reason);
  // The numbers in a reason change constantly, so only the first causes a
  // write.
  void Wait(UnitState& unit, AdmissionState state, const std::string& reason);
  // `budget` is "" if the refusal names none.
  void Refuse(UnitState& unit, const std::string& reason,
              const std::string& budget = "", const BudgetUsages& usages = {});

  // These annotate a unit until it is deactivated.
  void SetTimer(const UnitState& unit, absl::Time time);
  void SetStart(const UnitState& unit, StartTime start, bool is_urgent);
  // If the unit's start is forced, makes it subject to ReserveForcedStarts.
  void TrackForcedStart(const UnitState& unit);

  // Reserves the budgets of the units that Google takes before `end`.
  void ReserveForcedStarts(absl::Time end);
  void CancelReservations();

  // Candidates are the units to try in this step: forced ones first, then by
  // index.
  bool has_candidates() const { return !candidates_.empty(); }
  int PopCandidate() {
    return candidates_.extract(candidates_.begin()).value().second;
  }
  void AddCandidate(int index);
  void AddRejectedCandidates();
  // Adds the unit that follows `index` in the queue of `budget`.
  void AddNextCandidate(const std::optional<std::string>& budget, int index);
  // The same after trying `unit`, up to a limit on consecutive refusals.
  void ContinueScan(const std::optional<std::string>& budget,
                    const UnitState& unit);
  void OnBudgetRecovered(const std::string& budget);
  // Adds the deferred units, and keeps them from being deferred again.
  void EndDeferrals();
  // Adds rejected units with about `node_count` nodes in total, round-robin,
  // for changes that no budget reflects, such as new free capacity.
  void Sweep(int node_count);

 private:
  // Aborts if the transition is invalid, or an index disagrees with the state.
  void SetState(const UnitState& unit, AdmissionState to);
  void CancelReservation(int index);

  const Context& context_;
  PerUnit<Entry> entries_;
  absl::btree_set<int> timed_, rejected_, deferred_;
  UnitsByTime urgent_;
  absl::flat_hash_map<std::string, absl::btree_set<int>> waiters_by_budget_;
  absl::flat_hash_map<std::string, int> remaining_probes_;  // By budget.
  absl::btree_set<std::pair<bool, int>> candidates_;  // {!is_forced, index}
  UnitsByTime forced_starts_;                         // Without a reservation.
  absl::btree_set<int> reserved_;
  int sweep_credit_ = 0;
  int sweep_cursor_ = -1;
};

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_ADMISSION_QUEUE_H_
