#ifndef HOSTWAVE_LIB_CODEC_QUANTITY_H_
#define HOSTWAVE_LIB_CODEC_QUANTITY_H_

#include <cstdint>
#include <optional>

#include "absl/strings/string_view.h"

namespace hostwave {

// Larger than any machine, but small enough that sums do not overflow.
inline constexpr int64_t kMaxQuantity = int64_t{1} << 50;
inline constexpr int32_t kMaxCount = 1 << 20;

// Reads a Kubernetes quantity, such as "1930m", "1.5Gi" or "2e3", times ten to
// the power of `scale`: rounded up, and capped at kMaxQuantity. Absent if
// the text is not a quantity, or is negative.
std::optional<int64_t> ParseQuantity(absl::string_view text, int scale = 0);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_CODEC_QUANTITY_H_
