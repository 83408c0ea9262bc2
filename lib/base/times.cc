#include "base/times.h"

#include <algorithm>
#include <cstdint>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"

namespace hostwave {
namespace {

constexpr absl::Duration kDay = absl::Hours(24);
constexpr absl::Duration kMaxDuration = absl::Hours(24 * 36525);
constexpr absl::Time kMinTime = absl::FromUnixSeconds(-62135596800);
constexpr absl::Time kMaxTime = absl::FromUnixSeconds(253402300799);

}  // namespace

absl::Time FromProto(const google::protobuf::Timestamp& time) {
  return absl::FromUnixSeconds(time.seconds()) +
         absl::Nanoseconds(time.nanos());
}

absl::Duration FromProto(const google::protobuf::Duration& duration) {
  return absl::Seconds(duration.seconds()) +
         absl::Nanoseconds(duration.nanos());
}

google::protobuf::Timestamp ToProto(absl::Time time) {
  time = std::clamp(time, kMinTime, kMaxTime);
  google::protobuf::Timestamp proto;
  proto.set_seconds(absl::ToUnixSeconds(time));
  proto.set_nanos(static_cast<int32_t>(
      absl::ToInt64Nanoseconds(time - absl::FromUnixSeconds(proto.seconds()))));
  return proto;
}

google::protobuf::Duration ToProto(absl::Duration duration) {
  google::protobuf::Duration proto;
  proto.set_seconds(absl::ToInt64Seconds(duration));
  proto.set_nanos(static_cast<int32_t>(
      absl::ToInt64Nanoseconds(duration % absl::Seconds(1))));
  return proto;
}

absl::StatusOr<absl::Duration> ParseDuration(absl::string_view text) {
  const absl::Status error =
      Invalid("\"", text, "\" is not a duration such as 90m, 48h or 14d");
  const std::string compact = absl::StrReplaceAll(text, {{" ", ""}});
  absl::string_view rest = compact;
  double days = 0;
  // absl::ParseDuration has no unit for days.
  if (const size_t unit = rest.find('d'); unit != absl::string_view::npos) {
    if (!absl::SimpleAtod(rest.substr(0, unit), &days)) return error;
    rest = unit + 1 == rest.size() ? "0" : rest.substr(unit + 1);
  }
  absl::Duration duration;
  if (!(days >= 0) || !absl::ParseDuration(rest, &duration) ||
      duration < absl::ZeroDuration()) {
    return error;
  }
  duration += days * kDay;
  if (duration > kMaxDuration)
    return Invalid("\"", text, "\" is over 100 years");
  return duration;
}

absl::StatusOr<absl::Time> ParseTimestamp(absl::string_view text) {
  const std::string normalized = absl::StrReplaceAll(
      absl::StripAsciiWhitespace(text), {{" +", "+"}, {" -", "-"}, {" ", "T"}});
  for (const char* format :
       {"%Y-%m-%d%ET%H:%M:%E*S%Ez", "%Y-%m-%d%ET%H:%M%Ez"}) {
    absl::Time time;
    if (absl::ParseTime(format, normalized, &time, nullptr) &&
        time >= kMinTime && time <= kMaxTime) {
      return time;
    }
  }
  return Invalid("\"", text,
                 "\" is not a time with its offset, such as "
                 "2027-03-01T22:00:00Z or 2027-03-01T22:00-08:00");
}

absl::StatusOr<absl::Time> ParseFutureTime(absl::string_view text,
                                           absl::Time now) {
  // Only a date has a hyphen after its first character.
  if (text.find('-', 1) != absl::string_view::npos) return ParseTimestamp(text);
  HOSTWAVE_ASSIGN_OR_RETURN(const absl::Duration duration, ParseDuration(text));
  return now + duration;
}

std::string FormatTimestamp(absl::Time time) {
  return absl::FormatTime("%E4Y-%m-%dT%H:%M:%SZ", time, absl::UTCTimeZone());
}

std::string FormatShortDuration(absl::Duration duration) {
  if (duration < absl::ZeroDuration())
    return absl::StrCat("-", FormatShortDuration(-duration));
  const auto format_units = [](int64_t large, const char* large_unit,
                               int64_t small, const char* small_unit) {
    return small == 0 ? absl::StrCat(large, large_unit)
                      : absl::StrCat(large, large_unit, " ", small, small_unit);
  };
  const int64_t seconds = absl::ToInt64Seconds(duration);
  const int64_t hours = seconds / 3600;
  if (hours >= 72) return format_units(hours / 24, "d", hours % 24, "h");
  if (hours >= 1) return format_units(hours, "h", seconds / 60 % 60, "m");
  if (seconds >= 60) return format_units(seconds / 60, "m", seconds % 60, "s");
  return absl::StrCat(seconds, "s");
}

}  // namespace hostwave
