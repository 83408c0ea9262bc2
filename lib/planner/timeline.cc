#include "planner/timeline.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <ranges>
#include <vector>

namespace hostwave {

Timeline::Timeline(const BudgetTracker& budgets, const Calendar& calendar)
    : calendar_(&calendar), usage_(budgets.size()) {
  for (BudgetId id = 0; id < budgets.size(); ++id)
    allowances_.push_back(budgets.GetAllowance(id));
}

bool Timeline::IsWithinAllowances(const Demand& demand) const {
  return std::ranges::all_of(demand, [&](const BudgetDemand& entry) {
    return entry.amount <= allowances_[entry.budget];
  });
}

void Timeline::Book(const Demand& demand, absl::Time start, absl::Time end,
                    int sign) {
  for (const auto [budget, amount] : demand) {
    absl::btree_map<absl::Time, int>& steps = usage_[budget];
    for (const absl::Time time : {start, end}) {
      const auto next = steps.upper_bound(time);
      const int usage = next == steps.begin() ? 0 : std::prev(next)->second;
      steps.try_emplace(time, usage);
    }
    for (auto step = steps.find(start); step->first < end; ++step) {
      step->second += sign * amount;
    }
  }
}

std::optional<Calendar::TimeInterval> Timeline::FindConflict(
    const Demand& demand, absl::Time start, absl::Time end) const {
  std::optional<Calendar::TimeInterval> conflict;
  for (const auto [budget, amount] : demand) {
    const absl::btree_map<absl::Time, int>& steps = usage_[budget];
    auto step = steps.upper_bound(start);
    if (step != steps.begin()) --step;
    for (; step != steps.end() && step->first < end; ++step) {
      // The last step has a usage of 0, so any other has a successor.
      if (step->second == 0 || step->second + amount <= allowances_[budget]) {
        continue;
      }
      if (!conflict) conflict = {.start = step->first};
      conflict->end = std::next(step)->first;
    }
    if (conflict) break;
  }
  return conflict;
}

std::optional<absl::Time> Timeline::FindEarliestStart(
    const Demand& demand, absl::Time from, absl::Duration duration) const {
  while (const std::optional<absl::Time> start =
             calendar_->FindNextFit(from, duration)) {
    const auto conflict = FindConflict(demand, *start, *start + duration);
    if (!conflict) return start;
    from = conflict->end;
  }
  return std::nullopt;
}

std::optional<absl::Time> Timeline::FindLatestStart(
    const Demand& demand, absl::Time from, absl::Time until,
    absl::Duration duration) const {
  const std::vector<Calendar::TimeInterval> open =
      calendar_->ListOpenIntervals(from, until + duration);
  for (const Calendar::TimeInterval& interval : std::views::reverse(open)) {
    for (absl::Time end = interval.end; end - duration >= interval.start;) {
      const auto conflict = FindConflict(demand, end - duration, end);
      if (!conflict) return end - duration;
      end = conflict->start;
    }
  }
  return std::nullopt;
}

int Timeline::GetPeakUsage(BudgetId budget) const {
  int peak = 0;
  for (const auto& [time, usage] : usage_[budget]) peak = std::max(peak, usage);
  return peak;
}

}  // namespace hostwave
