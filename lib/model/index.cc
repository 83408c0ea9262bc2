#include "model/index.h"

#include "model/containers.h"

namespace hostwave {
namespace {

constexpr int kMaxListSize = 128;

template <typename Map, typename Key>
void EraseFrom(Map& map, const Key& key, NodeId id) {
  const auto found = map.find(key);
  if (found == map.end()) return;
  found->second.Erase(id);
  if (found->second.empty()) map.erase(found);
}

}  // namespace

void PostingList::Insert(NodeId id) {
  if (bitmap_.Contains(id)) return;
  ++size_;
  list_.push_back(id);
  if (size_ <= kMaxListSize && size_ == std::ssize(list_)) return;
  for (const NodeId listed : list_) bitmap_.Insert(listed);
  list_.clear();
}

void PostingList::Erase(NodeId id) {
  size_ -=
      static_cast<int>(std::erase(list_, id)) + (bitmap_.Contains(id) ? 1 : 0);
  bitmap_.Erase(id);
}

void PostingList::AddTo(NodeSet& set) const {
  set |= bitmap_;
  for (const NodeId id : list_) set.Insert(id);
}

NodeSet Fleet::Index::FindDueBy(absl::Time time) const {
  NodeSet due = pending;
  for (const NodeId id : pending.ids()) {
    if (due_[id] > time) due.Erase(id);
  }
  return due;
}

const Fleet::Index::LabelIndex& Fleet::Index::GetLabelIndex(
    const Fleet& fleet, absl::string_view key) const {
  const std::lock_guard lock(labels_.mutex);
  const auto [found, added] = labels_.by_key.try_emplace(key);
  LabelIndex& label = found->second;
  if (!added) return label;
  for (const NodeId id : fleet.nodes().ids()) {
    if (const auto value = fleet.node(id).labels.Find(key)) {
      label.nodes.Insert(id);
      label.values[*value].Insert(id);
    }
  }
  return label;
}

void Fleet::Index::Insert(NodeId id, const Node& node) {
  if (node.hardware.accelerator_kind != AcceleratorKind::kNone) {
    accelerators.Insert(id);
  }
  if (node.pending()) {
    pending.Insert(id);
    if (std::ssize(due_) <= id) due_.resize(id + 1);
    due_[id] = node.maintenance->start;
  }
  pools[node.hardware.pool].Insert(id);
  zones[node.hardware.zone].Insert(id);
  for (const Taint& taint : node.taints) taints[taint].Insert(id);
  if (labels_.by_key.empty()) return;
  for (const auto& [key, value] : node.labels) {
    if (LabelIndex* label = FindOrNull(labels_.by_key, key)) {
      label->nodes.Insert(id);
      label->values[value].Insert(id);
    }
  }
}

void Fleet::Index::Erase(NodeId id, const Node& node) {
  accelerators.Erase(id);
  pending.Erase(id);
  EraseFrom(pools, node.hardware.pool, id);
  EraseFrom(zones, node.hardware.zone, id);
  for (const Taint& taint : node.taints) EraseFrom(taints, taint, id);
  if (labels_.by_key.empty()) return;
  for (const auto& [key, value] : node.labels) {
    if (LabelIndex* label = FindOrNull(labels_.by_key, key)) {
      label->nodes.Erase(id);
      EraseFrom(label->values, value, id);
    }
  }
}

}  // namespace hostwave
