#ifndef HOSTWAVE_LIB_PLACEMENT_CAPACITY_INDEX_H_
#define HOSTWAVE_LIB_PLACEMENT_CAPACITY_INDEX_H_

#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "hostwave/fleet.h"

namespace hostwave {

struct PodMove {
  PodId pod;
  NodeId to;
};

// The free capacity of nodes that stay up. A search examines a bounded number
// of nodes in each pool, so it may miss a feasible node, but never returns an
// infeasible one. Results depend on node names, not on ids.
class CapacityIndex {
 public:
  explicit CapacityIndex(const Fleet& fleet) : fleet_(fleet) {}

  // Sets the free capacity of `node`; nullopt removes it from the index.
  void Set(NodeId node, const std::optional<Resources>& free);
  // Subtracts the pod's requests from the best-fit node that admits it.
  std::optional<NodeId> Allocate(const Pod& pod);
  // `node` must be in the index.
  void Subtract(NodeId node, const Resources& resources);
  void Release(absl::Span<const PodMove> moves);
  // The free accelerator count of each node that has any.
  std::vector<int> ListFreeAccelerators() const;

 private:
  // Free accelerators, free CPU, the node's name, its id.
  using Key = std::tuple<int, int64_t, std::string, NodeId>;
  // Whether the nodes have free accelerators, and their pool's name.
  using PoolKey = std::pair<bool, std::string>;
  struct Entry {
    Resources free;
    PoolKey pool;
    Key key;
  };

  std::optional<NodeId> FindBestFit(const Pod& pod) const;

  const Fleet& fleet_;
  absl::btree_map<PoolKey, absl::btree_set<Key>> pools_;
  absl::flat_hash_map<NodeId, Entry> entries_;
};

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_PLACEMENT_CAPACITY_INDEX_H_
