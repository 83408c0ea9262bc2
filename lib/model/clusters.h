#ifndef HOSTWAVE_LIB_MODEL_CLUSTERS_H_
#define HOSTWAVE_LIB_MODEL_CLUSTERS_H_

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "hostwave/cluster.h"
#include "model/containers.h"

namespace hostwave {

// GKE's descriptions of clusters and pools. A project's cluster list includes
// other clusters, each with a "default-pool", so this class determines the
// current cluster: the one that the nodes belong to.
class Clusters {
 public:
  // Put and ObserveNode return whether FindPool's result may have changed.
  bool Put(Cluster cluster) {
    const bool added = names_.insert(cluster.name).second;
    Cluster& stored = clusters_.GetOrInsert(cluster.name, cluster.location);
    stored = std::move(cluster);
    return added ? ResolveCurrentName()
                 : clusters_.FindRow(stored.name)->size() > 1;
  }

  bool Put(NodePool pool) {
    const bool changed = !pool.cluster.empty() &&
                         names_.insert(pool.cluster).second &&
                         ResolveCurrentName();
    if (pool.cluster == current_name_) pools_.Erase("", pool.name);
    NodePool& stored = pools_.GetOrInsert(pool.cluster, pool.name);
    stored = std::move(pool);
    return changed;
  }

  // Keeps the first node whose name contains its cluster's as `sample_node_`.
  bool ObserveNode(const Node& node) {
    if (sample_node_ || !IsNamedAfterCluster(node)) return false;
    sample_node_ = node;
    return ResolveCurrentName();
  }

  void ErasePool(absl::string_view name) {
    pools_.Erase("", name);
    if (current_name_) pools_.Erase(*current_name_, name);
  }

  const Cluster* current() const {
    const auto* candidates =
        current_name_ ? clusters_.FindRow(*current_name_) : nullptr;
    if (candidates == nullptr) return nullptr;
    const Cluster* current = nullptr;
    for (const auto& [location, cluster] : *candidates) {
      if (candidates->size() > 1 &&
          !(sample_node_ &&
            absl::StartsWith(sample_node_->hardware.zone, location)))
        continue;
      if (current != nullptr) return nullptr;
      current = &cluster;
    }
    return current;
  }

  std::vector<const Cluster*> all() const { return clusters_.ListSorted(); }

  const NodePool* FindPool(absl::string_view name) const {
    if (const NodePool* pool = pools_.Find("", name)) return pool;
    if (!current_name_) return nullptr;
    // A pool has no location, so it is ambiguous among clusters of one name.
    const auto* candidates = clusters_.FindRow(*current_name_);
    if (candidates != nullptr && candidates->size() > 1) return nullptr;
    return pools_.Find(*current_name_, name);
  }

  std::vector<const NodePool*> pools() const {
    std::vector<const NodePool*> pools = pools_.ListSorted();
    std::erase_if(pools, [&](const NodePool* pool) {
      return FindPool(pool->name) != pool;
    });
    std::ranges::sort(pools, {}, &NodePool::name);
    return pools;
  }

 private:
  // A node is named gke-CLUSTER-POOL-HASH-ID, or gk3-... on Autopilot. GKE
  // truncates long cluster and pool names to at least kMinTruncatedSize.
  static constexpr size_t kPrefixSize = 4;
  static constexpr size_t kMinTruncatedSize = 10;

  static bool IsNamedAfterCluster(const Node& node) {
    return !node.hardware.pool.empty() &&
           (absl::StartsWith(node.name, "gke-") ||
            absl::StartsWith(node.name, "gk3-")) &&
           !absl::StartsWith(node.name, "gke-tpu-");
  }

  bool MatchesSampleNode(absl::string_view cluster) const {
    const absl::string_view name =
        absl::string_view(sample_node_->name).substr(kPrefixSize);
    const std::string pool = absl::StrCat(
        "-", sample_node_->hardware.pool.substr(0, kMinTruncatedSize));
    for (size_t length = std::min(kMinTruncatedSize, cluster.size());
         length <= cluster.size() &&
         absl::StartsWith(name, cluster.substr(0, length));
         ++length) {
      if (absl::StartsWith(name.substr(length), pool)) return true;
    }
    return false;
  }

  // Returns whether `current_name_` changed.
  bool ResolveCurrentName() {
    const auto matches = [&](const std::string& cluster) {
      return names_.size() == 1 || (sample_node_ && MatchesSampleNode(cluster));
    };
    std::optional<std::string> name;
    if (std::ranges::count_if(names_, matches) == 1)
      name = *std::ranges::find_if(names_, matches);
    return std::exchange(current_name_, name) != name;
  }

  TwoLevelMap<Cluster> clusters_;  // By name and location.
  TwoLevelMap<NodePool> pools_;    // By cluster and name.
  std::set<std::string> names_;
  std::optional<Node> sample_node_;
  std::optional<std::string> current_name_;  // Absent if ambiguous.
};

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_MODEL_CLUSTERS_H_
