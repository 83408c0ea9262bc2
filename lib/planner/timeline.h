#ifndef HOSTWAVE_LIB_PLANNER_TIMELINE_H_
#define HOSTWAVE_LIB_PLANNER_TIMELINE_H_

#include <optional>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/time/time.h"
#include "budget/budget_tracker.h"
#include "policy/calendar.h"

namespace hostwave {

// The usage of each budget over time.
class Timeline {
 public:
  // Copies the current allowances of `budgets`. `calendar` must outlive it.
  Timeline(const BudgetTracker& budgets, const Calendar& calendar);

  // Indexed by budget.
  const std::vector<int>& allowances() const { return allowances_; }
  // Ignores the bookings.
  bool IsWithinAllowances(const Demand& demand) const;

  // A `sign` of -1 cancels a booking.
  void Book(const Demand& demand, absl::Time start, absl::Time end,
            int sign = 1);

  // For the first budget that `demand` would exceed within [start, end), the
  // smallest interval that contains every time at which it would.
  std::optional<Calendar::TimeInterval> FindConflict(const Demand& demand,
                                                     absl::Time start,
                                                     absl::Time end) const;
  // The earliest start at or after `from`, and the latest one from `from` to
  // `until`, with `duration` of open time and no conflict.
  std::optional<absl::Time> FindEarliestStart(const Demand& demand,
                                              absl::Time from,
                                              absl::Duration duration) const;
  std::optional<absl::Time> FindLatestStart(const Demand& demand,
                                            absl::Time from, absl::Time until,
                                            absl::Duration duration) const;
  int GetPeakUsage(BudgetId budget) const;

 private:
  std::vector<int> allowances_;
  const Calendar* calendar_;
  // For each budget, the usage from each time until the next.
  std::vector<absl::btree_map<absl::Time, int>> usage_;
};

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_PLANNER_TIMELINE_H_
