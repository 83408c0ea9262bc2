#include "placement/capacity_index.h"

#include "hostwave/select.h"

namespace hostwave {
namespace {

// The nodes of a pool differ only in free capacity, so a few from each end of
// the sort order are representative.
constexpr int kMaxProbesPerEnd = 8;

}  // namespace

void CapacityIndex::Set(NodeId id, const std::optional<Resources>& free) {
  if (const auto existing = entries_.find(id); existing != entries_.end()) {
    const auto pool = pools_.find(existing->second.pool);
    pool->second.erase(existing->second.key);
    if (pool->second.empty()) pools_.erase(pool);
    entries_.erase(existing);
  }
  if (!free) return;
  const Node& node = fleet_.node(id);
  Entry entry = {
      .free = *free,
      .pool = {free->accelerators() > 0, node.hardware.pool},
      .key = {free->accelerators(), free->cpu_millis, node.name, id}};
  pools_[entry.pool].insert(entry.key);
  entries_.emplace(id, std::move(entry));
}

std::optional<NodeId> CapacityIndex::FindBestFit(const Pod& pod) const {
  const int accelerators = pod.requests.accelerators();
  const auto is_feasible = [&](const Key& key) {
    const NodeId id = std::get<3>(key);
    const Node& node = fleet_.node(id);
    // A DRA claim is not in `requests`, and is usually for an accelerator.
    return entries_.at(id).free.Covers(pod.requests) && Admits(node, pod) &&
           (!pod.claims_devices || node.hardware.accelerators > 0);
  };
  for (auto pool = pools_.lower_bound({accelerators > 0, ""});
       pool != pools_.end(); ++pool) {
    const absl::btree_set<Key>& nodes = pool->second;
    auto low =
        nodes.lower_bound({accelerators, pod.requests.cpu_millis, "", 0});
    auto high = nodes.end();
    for (int i = 0; i < kMaxProbesPerEnd && low != high; ++i, ++low) {
      if (is_feasible(*low)) return std::get<3>(*low);
    }
    for (int i = 0; i < kMaxProbesPerEnd && low != high; ++i) {
      if (is_feasible(*--high)) return std::get<3>(*high);
    }
  }
  return std::nullopt;
}

std::optional<NodeId> CapacityIndex::Allocate(const Pod& pod) {
  const std::optional<NodeId> node = FindBestFit(pod);
  if (node) Subtract(*node, pod.requests);
  return node;
}

void CapacityIndex::Subtract(NodeId node, const Resources& resources) {
  Resources free = entries_.at(node).free;
  Set(node, free -= resources);
}

void CapacityIndex::Release(absl::Span<const PodMove> moves) {
  for (const PodMove& move : moves) {
    Resources free = entries_.at(move.to).free;
    Set(move.to, free += fleet_.pod(move.pod).requests);
  }
}

std::vector<int> CapacityIndex::ListFreeAccelerators() const {
  std::vector<int> free;
  for (auto pool = pools_.lower_bound({true, ""}); pool != pools_.end();
       ++pool) {
    for (const Key& key : pool->second) free.push_back(std::get<0>(key));
  }
  return free;
}

}  // namespace hostwave
