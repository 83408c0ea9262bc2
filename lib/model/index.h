#ifndef HOSTWAVE_LIB_MODEL_INDEX_H_
#define HOSTWAVE_LIB_MODEL_INDEX_H_

#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "hostwave/fleet.h"

namespace hostwave {

// The nodes that share a value: a list while they are few, then a bitmap, so
// that a label with a unique value on each node does not cost a bitmap per
// node.
class PostingList {
 public:
  void Insert(NodeId id);
  void Erase(NodeId id);
  bool empty() const { return size_ == 0; }
  void AddTo(NodeSet& set) const;

 private:
  std::vector<NodeId> list_;
  NodeSet bitmap_;
  int size_ = 0;
};

template <typename Hash>
Hash AbslHashValue(Hash hash, const Taint& taint) {
  return Hash::combine(std::move(hash), taint.key, taint.value, taint.effect);
}

// Inverted indexes for NodeQuery. A label key is indexed on its first query,
// and updated from then on. The const methods are thread-safe, and their
// references are valid until the fleet changes.
class Fleet::Index {
 public:
  using ByValue = absl::flat_hash_map<std::string, PostingList>;
  struct LabelIndex {
    NodeSet nodes;
    ByValue values;
  };

  NodeSet FindDueBy(absl::Time time) const;
  // `fleet` must be the owner of this index.
  const LabelIndex& GetLabelIndex(const Fleet& fleet,
                                  absl::string_view key) const;

  void Insert(NodeId id, const Node& node);
  void Erase(NodeId id, const Node& node);

  NodeSet accelerators;
  NodeSet pending;
  ByValue pools;
  ByValue zones;
  absl::flat_hash_map<Taint, PostingList> taints;

 private:
  struct LabelCache {
    LabelCache() = default;
    // A copy starts empty, since another thread may be modifying the original.
    LabelCache(const LabelCache&) {}

    std::mutex mutex;
    absl::node_hash_map<std::string, LabelIndex> by_key;
  };

  std::vector<absl::Time> due_;  // By NodeId, for pending nodes.
  mutable LabelCache labels_;
};

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_MODEL_INDEX_H_
