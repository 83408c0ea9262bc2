// The open intervals of any calendar must be sorted, and FindNextFit must be
// inside one. Each line is a window, or a blackout if it begins with '!':
// DAYS|FROM|TO|ZONE.

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/times.h"
#include "fuzz/fuzz.h"
#include "hostwave/v1/policy.pb.h"
#include "policy/calendar.h"

void hostwave::Fuzz(absl::string_view text) {
  v1::Policy policy;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    v1::Period& period = absl::ConsumePrefix(&line, "!")
                             ? *policy.add_blackouts()
                             : *policy.add_windows();
    std::vector<std::string> parts = absl::StrSplit(line, '|');
    parts.resize(4);
    if (!parts[0].empty()) period.add_days(parts[0]);
    period.set_from(parts[1]);
    period.set_to(parts[2]);
    // Abseil opens a zone name as a path and caches every zone, so use one.
    if (!parts[3].empty()) period.set_time_zone("America/Los_Angeles");
  }
  // Daylight saving time begins within the month.
  const absl::Time now = ParseTimestamp("2027-03-01T00:00Z").value();
  const absl::StatusOr<Calendar> calendar = Calendar::Compile(policy, now);
  if (!calendar.ok()) return;
  absl::Time last = now;
  for (const Calendar::TimeInterval& interval :
       calendar->ListOpenIntervals(now, now + absl::Hours(720))) {
    Require(last <= interval.start && interval.start < interval.end);
    last = interval.end;
  }
  const absl::Duration length = absl::Hours(5);
  if (const auto fit = calendar->FindNextFit(now, length)) {
    const std::vector<Calendar::TimeInterval> open =
        calendar->ListOpenIntervals(*fit, *fit + length);
    Require(open.size() == 1 && open[0].end - open[0].start == length);
  }
}
