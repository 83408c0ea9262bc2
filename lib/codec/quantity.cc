#include "codec/quantity.h"

#include <algorithm>

#include "absl/numeric/int128.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace hostwave {
namespace {

struct Powers {
  int64_t of_ten = 0;
  int of_two = 0;
};

std::optional<Powers> ParseSuffix(absl::string_view suffix) {
  if (suffix.empty()) return Powers();
  if (suffix.size() == 1) {
    const size_t step = absl::string_view("num\0kMGTPE", 10).find(suffix[0]);
    if (step == absl::string_view::npos || step == 3) return std::nullopt;
    return Powers{.of_ten = 3 * static_cast<int>(step) - 9};
  }
  if (suffix.substr(1) == "i") {
    const size_t step = absl::string_view("KMGTPE").find(suffix[0]);
    if (step == absl::string_view::npos) return std::nullopt;
    return Powers{.of_two = 10 * static_cast<int>(step) + 10};
  }
  int exponent = 0;
  if (absl::ascii_tolower(suffix[0]) != 'e' ||
      !absl::SimpleAtoi(suffix.substr(1), &exponent)) {
    return std::nullopt;
  }
  return Powers{.of_ten = exponent};
}

}  // namespace

std::optional<int64_t> ParseQuantity(absl::string_view text, int scale) {
  absl::ConsumePrefix(&text, "+");
  const auto suffix = std::ranges::find_if(
      text, [](char c) { return c != '.' && !absl::ascii_isdigit(c); });
  const absl::string_view number = text.substr(0, suffix - text.begin());
  std::optional<Powers> powers = ParseSuffix(text.substr(number.size()));
  const auto points = std::ranges::count(number, '.');
  if (!powers || points > 1 || std::ssize(number) == points)
    return std::nullopt;

  // Digits past the eighteenth can only round up.
  constexpr uint64_t kSignificandLimit = 100'000'000'000'000'000;
  uint64_t digits = 0;
  bool fraction = false;
  bool inexact = false;
  for (const char c : number) {
    if (c == '.') {
      fraction = true;
    } else if (digits < kSignificandLimit) {
      digits = digits * 10 + (c - '0');
      if (fraction) --powers->of_ten;
    } else {
      inexact |= c != '0';
      if (!fraction) ++powers->of_ten;
    }
  }
  absl::uint128 value = absl::uint128(digits + (inexact ? 1 : 0))
                        << powers->of_two;
  int64_t exponent = powers->of_ten + scale;
  for (; exponent < 0 && value > 1; ++exponent) value = (value + 9) / 10;
  for (; exponent > 0 && value > 0 && value < kMaxQuantity; --exponent)
    value *= 10;
  return static_cast<int64_t>(std::min<absl::uint128>(value, kMaxQuantity));
}

}  // namespace hostwave
