#ifndef HOSTWAVE_LIB_BASE_KEY_MATCHING_H_
#define HOSTWAVE_LIB_BASE_KEY_MATCHING_H_

// Fuzzy matching of mistyped keys.

#include <algorithm>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/string_view.h"

namespace hostwave {

// Maps batch_size, batchSize and batch-size to "batchsize".
inline std::string NormalizeKey(absl::string_view name) {
  return absl::AsciiStrToLower(
      absl::StrReplaceAll(name, {{"_", ""}, {"-", ""}}));
}

inline size_t ComputeEditDistance(absl::string_view a, absl::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::ranges::iota(row, 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t best = std::min(
          {row[j] + 1, row[j - 1] + 1, diagonal + (letter != b[j - 1])});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_BASE_KEY_MATCHING_H_
