#ifndef HOSTWAVE_LIB_MODEL_CONTAINERS_H_
#define HOSTWAVE_LIB_MODEL_CONTAINERS_H_

#include <algorithm>
#include <cstdint>
#include <ranges>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace hostwave {

auto* FindOrNull(auto& map, absl::string_view key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : &found->second;
}

// A map with a two-level key, such as a namespace and a name.
template <typename T>
class TwoLevelMap {
 public:
  using Row = absl::flat_hash_map<std::string, T>;

  const Row* FindRow(absl::string_view outer) const {
    return FindOrNull(rows_, outer);
  }
  const T* Find(absl::string_view outer, absl::string_view inner) const {
    const Row* row = FindRow(outer);
    return row == nullptr ? nullptr : FindOrNull(*row, inner);
  }
  // Adds a default value if there is none.
  T& GetOrInsert(absl::string_view outer, absl::string_view inner) {
    return rows_[outer][inner];
  }
  void Erase(absl::string_view outer, absl::string_view inner) {
    const auto row = rows_.find(outer);
    if (row == rows_.end()) return;
    row->second.erase(inner);
    if (row->second.empty()) rows_.erase(row);
  }
  void EraseRow(absl::string_view outer) { rows_.erase(outer); }

  std::vector<const T*> ListSorted() const {
    std::vector<std::tuple<absl::string_view, absl::string_view, const T*>> all;
    for (const auto& [outer, row] : rows_) {
      for (const auto& [inner, value] : row) {
        all.emplace_back(outer, inner, &value);
      }
    }
    std::ranges::sort(all);
    return all | std::views::elements<2> | std::ranges::to<std::vector>();
  }

 private:
  absl::flat_hash_map<std::string, Row> rows_;
};

// The index of each id in the one list that contains it, for O(1) removal.
class ListIndexes {
 public:
  void Add(auto& list, int32_t id) {
    if (std::ssize(indexes_) <= id) indexes_.resize(id + 1);
    indexes_[id] = static_cast<int32_t>(list.size());
    list.push_back(id);
  }
  void Remove(auto& list, int32_t id) {
    indexes_[list.back()] = indexes_[id];
    list[indexes_[id]] = list.back();
    list.pop_back();
  }

 private:
  std::vector<int32_t> indexes_;
};

// Ids by group name. The empty name means no group.
class GroupIndex {
 public:
  absl::Span<const int32_t> Find(absl::string_view name) const {
    const auto found = lists_.find(name);
    if (found == lists_.end()) return {};
    return found->second;
  }
  void Move(int32_t id, absl::string_view from, absl::string_view to) {
    if (from == to) return;
    if (!from.empty()) {
      const auto list = lists_.find(from);
      indexes_.Remove(list->second, id);
      if (list->second.empty()) lists_.erase(list);
    }
    if (!to.empty()) indexes_.Add(lists_[to], id);
  }

 private:
  absl::flat_hash_map<std::string, std::vector<int32_t>> lists_;
  ListIndexes indexes_;
};

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_MODEL_CONTAINERS_H_
