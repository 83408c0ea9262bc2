#ifndef HOSTWAVE_NODE_SET_H_
#define HOSTWAVE_NODE_SET_H_

#include <cstddef>
#include <cstdint>
#include <vector>

namespace hostwave {

// Identifies a node within one Fleet and its copies. A node name keeps its id
// even if the node is removed and added again. Ids are dense and in insertion
// order: sort by name wherever order affects output.
using NodeId = int32_t;

// A set of nodes of one Fleet, as a bitmap. A plain value.
class NodeSet {
 public:
  void Insert(NodeId id);
  void Erase(NodeId id);
  bool Contains(NodeId id) const {
    const size_t word = static_cast<size_t>(id) / 64;
    return word < words_.size() && (words_[word] >> (id % 64) & 1) != 0;
  }

  size_t size() const;
  bool empty() const;
  std::vector<NodeId> ids() const;  // Ascending.

  NodeSet& operator&=(const NodeSet& other);
  NodeSet& operator|=(const NodeSet& other);
  NodeSet& operator-=(const NodeSet& other);
  friend NodeSet operator&(NodeSet a, const NodeSet& b) { return a &= b; }
  friend NodeSet operator|(NodeSet a, const NodeSet& b) { return a |= b; }
  friend NodeSet operator-(NodeSet a, const NodeSet& b) { return a -= b; }
  bool operator==(const NodeSet& other) const;

 private:
  std::vector<uint64_t> words_;
};

}  // namespace hostwave

#endif  // HOSTWAVE_NODE_SET_H_
