#include "runner/admission_queue.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace hostwave::run {
namespace {

// How many units of a budget's queue may be refused each time it recovers.
constexpr int kMaxProbes = 16;

bool IsRejected(AdmissionState state) {
  using enum AdmissionState;
  return state == kBlocked || state == kDeferred || state == kRefused;
}

}  // namespace

void AdmissionQueue::SetState(const UnitState& unit, AdmissionState to) {
  using enum AdmissionState;
  const int index = unit.index;
  Entry& entry = entries_[index];
  const AdmissionState from = std::exchange(entry.state, to);
  const AdmissionState required =
      to == kDeferred || to == kRefused ? kReady : kInactive;
  // Also checked under NDEBUG: a unit that an index has lost would never start.
  if ((to != kInactive && from != required) ||
      (rejected_.erase(index) > 0) != IsRejected(from) ||
      (deferred_.erase(index) > 0) != (from == kDeferred) ||
      (from == kScheduled && !timed_.contains(index)) ||
      (entry.budget && (from != kRefused ||
                        !waiters_by_budget_[*entry.budget].contains(index)))) {
    std::fprintf(stderr,
                 "hostwave: unit %s is inconsistent with AdmissionState %d\n",
                 unit.id().c_str(), std::to_underlying(from));
    std::abort();
  }
  if (IsRejected(to)) rejected_.insert(index);
  if (to == kDeferred) deferred_.insert(index);
}

void AdmissionQueue::Wait(UnitState& unit, AdmissionState state,
                          const std::string& reason) {
  SetState(unit, state);
  if (unit.record().message().empty()) context_.units.MarkDirty(unit);
  context_.units.Mutate(unit, Persist::kWithNextWrite).set_message(reason);
}

void AdmissionQueue::Deactivate(const UnitState& unit) {
  Entry& entry = entries_[unit.index];
  SetState(unit, AdmissionState::kInactive);
  timed_.erase(unit.index);
  CancelReservation(unit.index);
  forced_starts_.erase({entry.start.time, unit.index});
  urgent_.erase({FromProto(unit.record().planned_start()), unit.index});
  if (entry.budget) waiters_by_budget_[*entry.budget].erase(unit.index);
  entry.budget.reset();
}

void AdmissionQueue::Schedule(UnitState& unit, absl::Time time,
                              const std::string& reason) {
  SetState(unit, AdmissionState::kScheduled);
  SetTimer(unit, time);
  if (unit.record().message() != reason)
    context_.units.Mutate(unit).set_message(reason);
}

void AdmissionQueue::Refuse(UnitState& unit, const std::string& reason,
                            const std::string& budget,
                            const BudgetUsages& usages) {
  Wait(unit, AdmissionState::kRefused, reason);
  if (budget.empty()) return;
  const auto usage =
      std::ranges::find(usages, budget, &LiveLedger::BudgetUsage::budget);
  entries_[unit.index].budget = budget;
  entries_[unit.index].demand = usage != usages.end() ? usage->demand : 0;
  waiters_by_budget_[budget].insert(unit.index);
  if (usage == usages.end() || usage->allowance <= 0)
    remaining_probes_[budget] = 0;
}

std::optional<int> AdmissionQueue::GetFirstWaiter(
    const std::string& budget) const {
  const auto waiters = waiters_by_budget_.find(budget);
  if (waiters == waiters_by_budget_.end() || waiters->second.empty())
    return std::nullopt;
  return *waiters->second.begin();
}

void AdmissionQueue::SetTimer(const UnitState& unit, absl::Time time) {
  timed_.insert(unit.index);
  context_.queue.EnqueueAt(unit, time);
}

void AdmissionQueue::SetStart(const UnitState& unit, StartTime start,
                              bool is_urgent) {
  entries_[unit.index].start = start;
  if (is_urgent)
    urgent_.emplace(FromProto(unit.record().planned_start()), unit.index);
}

void AdmissionQueue::TrackForcedStart(const UnitState& unit) {
  const StartTime& start = entries_[unit.index].start;
  if (start.is_forced) forced_starts_.emplace(start.time, unit.index);
}

void AdmissionQueue::ReserveForcedStarts(absl::Time end) {
  LiveLedger& ledger = context_.ledger();
  while (!forced_starts_.empty() && forced_starts_.begin()->first < end) {
    const UnitState& unit = context_.units[forced_starts_.begin()->second];
    forced_starts_.erase(forced_starts_.begin());
    reserved_.insert(unit.index);
    ledger.Reserve(unit.id(),
                   ledger.ComputeUsage(ListNodes(ledger.fleet(), unit)));
  }
}

void AdmissionQueue::CancelReservation(int index) {
  if (reserved_.erase(index) == 0) return;
  context_.ledger().Reserve(context_.units[index].id(), {});
  forced_starts_.emplace(entries_[index].start.time, index);
}

void AdmissionQueue::CancelReservations() {
  while (!reserved_.empty()) CancelReservation(*reserved_.begin());
}

void AdmissionQueue::AddCandidate(int index) {
  candidates_.emplace(!entries_[index].start.is_forced, index);
}

void AdmissionQueue::AddRejectedCandidates() {
  for (int index : rejected_) AddCandidate(index);
}

void AdmissionQueue::AddNextCandidate(const std::optional<std::string>& budget,
                                      int index) {
  const auto waiters =
      budget ? waiters_by_budget_.find(*budget) : waiters_by_budget_.end();
  if (waiters == waiters_by_budget_.end()) return;
  const auto next = waiters->second.upper_bound(index);
  if (next != waiters->second.end()) AddCandidate(*next);
}

void AdmissionQueue::ContinueScan(const std::optional<std::string>& budget,
                                  const UnitState& unit) {
  if (budget && (entries_[unit.index].budget != budget ||
                 --remaining_probes_[*budget] > 0))
    AddNextCandidate(budget, unit.index);
}

void AdmissionQueue::OnBudgetRecovered(const std::string& budget) {
  remaining_probes_[budget] = kMaxProbes;
  if (const auto first = GetFirstWaiter(budget)) AddCandidate(*first);
}

void AdmissionQueue::EndDeferrals() {
  for (int index : deferred_) {
    entries_[index].may_defer = false;
    AddCandidate(index);
  }
}

void AdmissionQueue::Sweep(int node_count) {
  sweep_credit_ = std::min(sweep_credit_, 0) + node_count;
  for (size_t count = 0; count < rejected_.size() && sweep_credit_ > 0;
       ++count) {
    const auto next = rejected_.upper_bound(sweep_cursor_);
    sweep_cursor_ = next == rejected_.end() ? *rejected_.begin() : *next;
    sweep_credit_ -= context_.units[sweep_cursor_].record().nodes_size();
    AddCandidate(sweep_cursor_);
  }
}

}  // namespace hostwave::run
