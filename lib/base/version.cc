#include "base/version.h"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace hostwave {

std::optional<Version> Version::Parse(absl::string_view text) {
  const std::vector<absl::string_view> halves =
      absl::StrSplit(absl::StripPrefix(text, "v"), absl::MaxSplits("-gke.", 1));
  std::vector<absl::string_view> parts = absl::StrSplit(halves[0], '.');
  if (parts.size() < halves.size() + 1 || parts.size() > 3) return std::nullopt;
  if (halves.size() == 2) parts.push_back(halves[1]);
  std::array<int, 4> numbers = {-1, -1, -1, -1};
  for (size_t i = 0; i < parts.size(); ++i) {
    if (!std::ranges::all_of(parts[i], absl::ascii_isdigit) ||
        !absl::SimpleAtoi(parts[i], &numbers[i])) {
      return std::nullopt;
    }
  }
  return Version{numbers[0], numbers[1], numbers[2], numbers[3]};
}

bool Version::Covers(const Version& other) const {
  return major_part == other.major_part && minor_part == other.minor_part &&
         (patch < 0 || patch == other.patch) && (gke < 0 || gke == other.gke);
}

bool HasVersion(absl::string_view actual, absl::string_view version) {
  // Most calls compare two full versions, which need no parsing.
  if (version.size() == actual.size() && absl::StrContains(version, "-gke.") &&
      actual[0] == version[0])
    return actual == version;
  const std::optional<Version> expected = Version::Parse(version);
  const std::optional<Version> found = Version::Parse(actual);
  return expected && found && expected->Covers(*found);
}

}  // namespace hostwave
