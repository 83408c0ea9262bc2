// Quantities must be consistent across scales; durations and times must
// round-trip.

#include "base/times.h"
#include "codec/quantity.h"
#include "fuzz/fuzz.h"

void hostwave::Fuzz(absl::string_view text) {
  if (const auto millis = ParseQuantity(text, 3);
      millis && *millis < kMaxQuantity) {
    Require(ParseQuantity(text) == (*millis + 999) / 1000);
  }
  if (const auto duration = ParseDuration(text); duration.ok()) {
    const absl::Duration rounding_error =
        *duration - ParseDuration(FormatShortDuration(*duration)).value();
    Require(rounding_error >= absl::ZeroDuration() &&
            rounding_error < absl::Hours(1));
  }
  if (const auto time = ParseTimestamp(text); time.ok()) {
    Require(ParseTimestamp(FormatTimestamp(*time)).value() ==
            absl::FromUnixSeconds(absl::ToUnixSeconds(*time)));
  }
}
