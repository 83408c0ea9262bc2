#ifndef HOSTWAVE_LIB_POLICY_CALENDAR_H_
#define HOSTWAVE_LIB_POLICY_CALENDAR_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/civil_time.h"
#include "absl/time/time.h"
#include "hostwave/v1/policy.pb.h"

namespace hostwave {

// When a policy permits outages: its start, deadline, windows and blackouts.
class Calendar {
 public:
  struct TimeInterval {
    absl::Time start;
    absl::Time end;
  };

  // An error names the field.
  static absl::StatusOr<Calendar> Compile(const v1::Policy& policy,
                                          absl::Time now);

  absl::Time start() const { return start_; }
  void ClearStart() { start_ = absl::InfinitePast(); }
  // The infinite future if there is none.
  absl::Time deadline() const { return deadline_; }
  bool is_restricted() const {
    return !windows_.empty() || !blackouts_.empty();
  }

  // The open intervals within [from, to), in order.
  std::vector<TimeInterval> ListOpenIntervals(absl::Time from,
                                              absl::Time to) const;
  // The earliest time at or after `from` at which an open interval of
  // `duration` starts; nullopt if there is none within a year.
  std::optional<absl::Time> FindNextFit(absl::Time from,
                                        absl::Duration duration) const;

 private:
  struct Period {
    absl::TimeZone zone;
    // Weekly if `days` has a bit (Monday is bit 0); then the dates are unused.
    unsigned days = 0;
    absl::CivilSecond from;
    absl::CivilSecond to;
  };

  static absl::StatusOr<Period> ParsePeriod(const v1::Period& proto);
  static std::vector<TimeInterval> ExpandPeriods(
      const std::vector<Period>& periods, absl::Time from, absl::Time to);

  absl::Time start_;
  absl::Time deadline_ = absl::InfiniteFuture();
  std::vector<Period> windows_;
  std::vector<Period> blackouts_;
};

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_POLICY_CALENDAR_H_
