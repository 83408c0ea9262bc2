#include "hostwave/labels.h"

#include <algorithm>
#include <cstdint>
#include <utility>

namespace hostwave {
namespace {

constexpr size_t kMaxLinearScanSize = 64;

// Sorts by key, and keeps the last entry of each.
void SortAndDeduplicate(std::vector<Labels::Entry>& entries) {
  const auto key = &Labels::Entry::first;
  // Kubernetes prints its maps sorted.
  if (std::ranges::adjacent_find(entries, std::greater_equal(), key) ==
      entries.end()) {
    return;
  }
  std::ranges::reverse(entries);
  std::ranges::stable_sort(entries, {}, key);
  entries.erase(std::ranges::unique(entries, {}, key).begin(), entries.end());
}

}  // namespace

Labels::Labels(std::vector<Entry> entries) {
  if (entries.empty()) return;
  SortAndDeduplicate(entries);
  size_ = entries.size();
  size_t bytes = size_ * sizeof(Entry);
  for (const auto& [key, value] : entries) bytes += key.size() + value.size();

  auto block = std::make_shared_for_overwrite<uint64_t[]>((bytes + 7) / 8);
  auto* stored = reinterpret_cast<Entry*>(block.get());
  char* text = reinterpret_cast<char*>(stored + size_);
  const auto copy_text = [&text](absl::string_view view) {
    const absl::string_view copy(text, view.size());
    text = std::copy(view.begin(), view.end(), text);
    return copy;
  };
  for (size_t i = 0; i < size_; ++i) {
    new (stored + i)
        Entry{copy_text(entries[i].first), copy_text(entries[i].second)};
  }
  entries_ = std::shared_ptr<const Entry>(std::move(block), stored);
}

std::optional<absl::string_view> Labels::Find(absl::string_view key) const {
  if (size() > kMaxLinearScanSize) {
    const Entry* found =
        std::ranges::lower_bound(*this, key, {}, &Entry::first);
    if (found != end() && found->first == key) return found->second;
    return std::nullopt;
  }
  // Keys share long prefixes, so compare the length and last character first.
  for (const auto& [name, value] : *this) {
    if (name.size() == key.size() &&
        (key.empty() || name.back() == key.back()) && name == key)
      return value;
  }
  return std::nullopt;
}

Labels Labels::With(absl::string_view key, absl::string_view value) const {
  std::vector<Entry> entries(begin(), end());
  entries.emplace_back(key, value);
  return Labels(std::move(entries));
}

Labels Labels::Without(absl::string_view key) const {
  if (!Has(key)) return *this;
  std::vector<Entry> entries(begin(), end());
  std::erase_if(entries,
                [&](const Entry& entry) { return entry.first == key; });
  return Labels(std::move(entries));
}

bool Labels::operator==(const Labels& other) const {
  if (begin() == other.begin()) return true;
  const auto lengths = [](const Entry& entry) {
    return std::pair(entry.first.size(), entry.second.size());
  };
  // All keys and values are contiguous, after the entries.
  const auto text = [](const Labels& labels) {
    const absl::string_view last = labels.end()[-1].second;
    const char* first = labels.begin()->first.data();
    return absl::string_view(first, last.data() + last.size() - first);
  };
  return std::ranges::equal(*this, other, {}, lengths, lengths) &&
         text(*this) == text(other);
}

}  // namespace hostwave
