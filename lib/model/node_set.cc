#include "hostwave/node_set.h"

#include <algorithm>
#include <bit>

namespace hostwave {

void NodeSet::Insert(NodeId id) {
  const size_t word = static_cast<size_t>(id) / 64;
  if (word >= words_.size()) words_.resize(word + 1);
  words_[word] |= uint64_t{1} << (id % 64);
}

void NodeSet::Erase(NodeId id) {
  if (Contains(id)) words_[id / 64] &= ~(uint64_t{1} << (id % 64));
}

size_t NodeSet::size() const {
  size_t count = 0;
  for (const uint64_t word : words_) count += std::popcount(word);
  return count;
}

bool NodeSet::empty() const {
  return std::ranges::all_of(words_, [](uint64_t word) { return word == 0; });
}

std::vector<NodeId> NodeSet::ids() const {
  std::vector<NodeId> ids;
  ids.reserve(size());
  for (size_t i = 0; i < words_.size(); ++i) {
    for (uint64_t word = words_[i]; word != 0; word &= word - 1) {
      ids.push_back(static_cast<NodeId>(i * 64) + std::countr_zero(word));
    }
  }
  return ids;
}

NodeSet& NodeSet::operator&=(const NodeSet& other) {
  words_.resize(std::min(words_.size(), other.words_.size()));
  std::ranges::transform(words_, other.words_, words_.begin(), std::bit_and());
  return *this;
}

NodeSet& NodeSet::operator|=(const NodeSet& other) {
  words_.resize(std::max(words_.size(), other.words_.size()));
  std::ranges::transform(words_, other.words_, words_.begin(), std::bit_or());
  return *this;
}

NodeSet& NodeSet::operator-=(const NodeSet& other) {
  std::ranges::transform(words_, other.words_, words_.begin(),
                         [](uint64_t a, uint64_t b) { return a & ~b; });
  return *this;
}

bool NodeSet::operator==(const NodeSet& other) const {
  const auto [left, right] = std::ranges::mismatch(words_, other.words_);
  const auto is_zero = [](uint64_t word) { return word == 0; };
  return std::all_of(left, words_.end(), is_zero) &&
         std::all_of(right, other.words_.end(), is_zero);
}

}  // namespace hostwave
