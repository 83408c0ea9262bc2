#ifndef HOSTWAVE_LIB_REPORT_TIMELINE_H_
#define HOSTWAVE_LIB_REPORT_TIMELINE_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "hostwave/v1/plan.pb.h"
#include "policy/calendar.h"

namespace hostwave::html {

// How many nodes of each pool are down, over time.
struct Timeline {
  enum class Kind { kMaintenance, kUpgrade, kFailed, kWaiting };
  using Interval = Calendar::TimeInterval;
  struct Bar {
    absl::string_view pool;
    Kind kind = Kind::kMaintenance;
    Interval interval;
    int nodes = 0;
  };

  std::vector<Bar> bars;
  std::vector<absl::Time> wave_starts;
  // Set where the policy has windows or blackouts.
  std::optional<Calendar> calendar;
  // By pool: the earliest time at which Google starts a maintenance.
  std::map<absl::string_view, absl::Time> due;
  std::optional<absl::Time> deadline;
  std::optional<absl::Time> planned_end;
};

// A timeline with the deadlines and windows of `plan`, and no bars. It points
// into `plan`.
Timeline MakeTimeline(const v1::Plan& plan);

// An SVG and its legend, of a size that does not depend on the number of bars.
// Empty if there are none.
std::string RenderTimeline(const Timeline& timeline);

}  // namespace hostwave::html

#endif  // HOSTWAVE_LIB_REPORT_TIMELINE_H_
