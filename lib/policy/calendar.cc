#include "policy/calendar.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/times.h"

namespace hostwave {
namespace {

using TimeInterval = Calendar::TimeInterval;

constexpr absl::Duration kMaxHorizon = absl::Hours(24 * 366);
constexpr unsigned kEveryDay = 0x7f;
constexpr absl::CivilDay kEpoch(1970, 1, 1);

absl::StatusOr<int> ParseDay(absl::string_view text) {
  constexpr std::array<absl::string_view, 7> kDays = {
      "monday", "tuesday",  "wednesday", "thursday",
      "friday", "saturday", "sunday"};
  text = absl::StripAsciiWhitespace(text);
  for (int day = 0; day < 7 && text.size() >= 2; ++day) {
    if (absl::StartsWithIgnoreCase(kDays[day], text)) return day;
  }
  return Invalid("days: \"", text, "\" is not a day such as Sat or Mon-Fri");
}

absl::StatusOr<unsigned> ParseDays(const v1::Period& period) {
  unsigned days = 0;
  for (const std::string& entry : period.days()) {
    for (const absl::string_view range : absl::StrSplit(entry, ',')) {
      const std::vector<absl::string_view> bounds =
          absl::StrSplit(range, absl::MaxSplits('-', 1));
      HOSTWAVE_ASSIGN_OR_RETURN(int day, ParseDay(bounds.front()));
      HOSTWAVE_ASSIGN_OR_RETURN(const int last, ParseDay(bounds.back()));
      for (; day != last; day = (day + 1) % 7) days |= 1U << day;
      days |= 1U << last;
    }
  }
  return days == 0 ? kEveryDay : days;
}

bool HasDate(absl::string_view text) { return absl::StrContains(text, '-'); }

// A time of day is returned on the day of the epoch. A date with no time means
// its start, or its end if `is_end`.
absl::StatusOr<absl::CivilSecond> ParseLocalTime(absl::string_view text,
                                                 bool is_end) {
  if (text == "24:00") return kEpoch + 1;
  const std::string normalized =
      absl::StrCat(HasDate(text) ? "" : "1970-01-01T",
                   absl::StrReplaceAll(text, {{" ", "T"}}));
  absl::CivilDay day;
  if (absl::ParseCivilTime(normalized, &day)) return is_end ? day + 1 : day;
  absl::CivilSecond time;
  if (absl::StrContains(text, ':') &&
      absl::ParseLenientCivilTime(normalized, &time)) {
    return time;
  }
  return Invalid("\"", text,
                 "\" is not a local time such as 22:00 or 2027-03-01T22:00");
}

// Like absl::FromCivil, but maps a time that a zone transition repeats to its
// second occurrence instead of its first. A skipped time is the transition.
absl::Time ToEndTime(absl::CivilSecond time, const absl::TimeZone& zone) {
  const absl::TimeZone::TimeInfo info = zone.At(time);
  return info.kind == absl::TimeZone::TimeInfo::SKIPPED ? info.trans
                                                        : info.post;
}

}  // namespace

absl::StatusOr<Calendar::Period> Calendar::ParsePeriod(
    const v1::Period& proto) {
  Period period;
  // Abseil would also open a path, or the machine's own zone.
  const std::string& zone = proto.time_zone();
  if (!zone.empty() &&
      (!absl::ascii_isupper(zone[0]) || absl::StrContains(zone, '.') ||
       !absl::LoadTimeZone(zone, &period.zone))) {
    return Invalid("time_zone: \"", zone,
                   "\" is not an IANA name such as Europe/Paris");
  }
  if (proto.from().empty() != proto.to().empty()) {
    return Invalid("needs both from and to, or neither");
  }
  if (!proto.from().empty()) {
    HOSTWAVE_ASSIGN_OR_RETURN(
        period.from, AddContext("from", ParseLocalTime(proto.from(), false)));
    HOSTWAVE_ASSIGN_OR_RETURN(
        period.to, AddContext("to", ParseLocalTime(proto.to(), true)));
  } else if (proto.days().empty()) {
    return Invalid("needs days, or from and to");
  }
  if (HasDate(proto.from()) || HasDate(proto.to())) {
    if (HasDate(proto.from()) != HasDate(proto.to()) || !proto.days().empty()) {
      return Invalid("needs dates in both from and to, and then no days");
    }
    if (period.to <= period.from) return Invalid("ends before it begins");
    return period;
  }
  HOSTWAVE_ASSIGN_OR_RETURN(period.days, ParseDays(proto));
  if (period.to <= period.from) period.to += 24 * 60 * 60;
  return period;
}

absl::StatusOr<Calendar> Calendar::Compile(const v1::Policy& policy,
                                           absl::Time now) {
  Calendar calendar;
  calendar.start_ = now;
  if (!policy.start().empty()) {
    HOSTWAVE_ASSIGN_OR_RETURN(
        const absl::Time start,
        AddContext("start", ParseFutureTime(policy.start(), now)));
    calendar.start_ = std::max(now, start);
  }
  if (!policy.deadline().empty()) {
    HOSTWAVE_ASSIGN_OR_RETURN(
        calendar.deadline_,
        AddContext("deadline", ParseFutureTime(policy.deadline(), now)));
  }
  const auto parse = [](absl::string_view field, const auto& protos,
                        std::vector<Period>& periods) -> absl::Status {
    for (const v1::Period& proto : protos) {
      const std::string path = absl::StrCat(field, "[", periods.size(), "]");
      HOSTWAVE_ASSIGN_OR_RETURN(periods.emplace_back(),
                                AddContext(path, ParsePeriod(proto)));
    }
    return absl::OkStatus();
  };
  HOSTWAVE_RETURN_IF_ERROR(
      parse("windows", policy.windows(), calendar.windows_));
  HOSTWAVE_RETURN_IF_ERROR(
      parse("blackouts", policy.blackouts(), calendar.blackouts_));
  return calendar;
}

std::vector<TimeInterval> Calendar::ExpandPeriods(
    const std::vector<Period>& periods, absl::Time from, absl::Time to) {
  std::vector<TimeInterval> intervals;
  for (const Period& period : periods) {
    const auto add = [&](absl::civil_diff_t shift) {
      const TimeInterval interval = {
          std::max(from, absl::FromCivil(period.from + shift, period.zone)),
          std::min(to, ToEndTime(period.to + shift, period.zone))};
      if (interval.start < interval.end) intervals.push_back(interval);
    };
    if (period.days == 0) {
      add(0);
      continue;
    }
    const absl::CivilDay last = absl::ToCivilDay(to, period.zone);
    for (auto day = absl::ToCivilDay(from, period.zone) - 2; day <= last;
         ++day) {
      if ((period.days >> static_cast<int>(absl::GetWeekday(day)) & 1) != 0) {
        add((day - kEpoch) * 24 * 60 * 60);
      }
    }
  }
  std::ranges::sort(intervals, {}, &TimeInterval::start);
  std::vector<TimeInterval> merged;
  for (const TimeInterval& interval : intervals) {
    if (!merged.empty() && interval.start <= merged.back().end) {
      merged.back().end = std::max(merged.back().end, interval.end);
    } else {
      merged.push_back(interval);
    }
  }
  return merged;
}

std::vector<TimeInterval> Calendar::ListOpenIntervals(absl::Time from,
                                                      absl::Time to) const {
  std::vector<TimeInterval> open;
  if (from >= to) return open;
  const auto blackouts = ExpandPeriods(blackouts_, from, to);
  const auto windows = windows_.empty() ? std::vector<TimeInterval>{{from, to}}
                                        : ExpandPeriods(windows_, from, to);
  auto next = blackouts.begin();
  for (auto [start, end] : windows) {
    while (next != blackouts.end() && next->end <= start) ++next;
    for (auto it = next; it != blackouts.end() && it->start < end; ++it) {
      if (start < it->start) open.push_back({start, it->start});
      start = it->end;
    }
    if (start < end) open.push_back({start, end});
  }
  return open;
}

std::optional<absl::Time> Calendar::FindNextFit(absl::Time from,
                                                absl::Duration duration) const {
  if (!is_restricted()) return from;
  // Most results are within days, and a year of periods is slow to expand.
  for (const absl::Duration horizon : {absl::Hours(24 * 8), kMaxHorizon}) {
    for (const TimeInterval& interval :
         ListOpenIntervals(from, from + horizon + duration)) {
      if (interval.end - interval.start >= duration) return interval.start;
    }
  }
  return std::nullopt;
}

}  // namespace hostwave
