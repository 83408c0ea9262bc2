#ifndef HOSTWAVE_LIB_BASE_TIMES_H_
#define HOSTWAVE_LIB_BASE_TIMES_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "google/protobuf/duration.pb.h"
#include "google/protobuf/timestamp.pb.h"

namespace hostwave {

absl::Time FromProto(const google::protobuf::Timestamp& time);
absl::Duration FromProto(const google::protobuf::Duration& duration);
// Clamps `time` to the range of a Timestamp, the years 1 to 9999.
google::protobuf::Timestamp ToProto(absl::Time time);
google::protobuf::Duration ToProto(absl::Duration duration);

// Parses a duration of up to 100 years: "48h", "14d", "1d12h", "90m".
absl::StatusOr<absl::Duration> ParseDuration(absl::string_view text);
// Parses RFC 3339. The seconds are optional; the UTC offset is required.
absl::StatusOr<absl::Time> ParseTimestamp(absl::string_view text);
// Parses a timestamp, or a duration after `now`.
absl::StatusOr<absl::Time> ParseFutureTime(absl::string_view text,
                                           absl::Time now);

// "2027-01-04T21:00:00Z"
std::string FormatTimestamp(absl::Time time);
// "3d 5h", "4h 51m", "30s": the two largest units.
std::string FormatShortDuration(absl::Duration duration);

// Parses a timestamp, or a duration before `now`.
inline absl::StatusOr<absl::Time> ParsePastTime(absl::string_view text,
                                                absl::Time now) {
  if (const auto duration = ParseDuration(text); duration.ok())
    return now - *duration;
  return ParseFutureTime(text, now);
}

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_BASE_TIMES_H_
