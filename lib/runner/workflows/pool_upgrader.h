#ifndef HOSTWAVE_LIB_RUNNER_WORKFLOWS_POOL_UPGRADER_H_
#define HOSTWAVE_LIB_RUNNER_WORKFLOWS_POOL_UPGRADER_H_

#include <string>

#include "absl/container/node_hash_map.h"
#include "runner/workflows/per_node_upgrade.h"
#include "runner/workflows/stepped_surge.h"

namespace hostwave::run {

// Reconciles the UPGRADING phase: runs the workflow of each of a unit's pools,
// and owns the in-memory state of those workflows.
class PoolUpgrader {
 public:
  explicit PoolUpgrader(const Context& context);

  void Reconcile(UnitState& unit);
  void DiscardSessions(const UnitState& unit) {
    sessions_.erase(unit.index);
    stepped_rounds_.erase(unit.index);
  }
  // Whether the first per-node operation on `pool` is in progress.
  bool IsProbingPerNode(const std::string& pool) const;

 private:
  void ReconcilePool(UnitState& unit, int upgrade_index,
                     UpgradeSession& session);
  void ReconcilePools(UnitState& unit);
  void ReleasePool(const UnitState& unit, const v1::UpgradeProgress& state);

  const Context& context_;
  // Both are keyed by pool name.
  PerUnit<absl::node_hash_map<std::string, UpgradeSession>> sessions_;
  absl::node_hash_map<std::string, PerNodePool> per_node_pools_;
  PerUnit<SteppedSurge::RoundState> stepped_rounds_;
};

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_WORKFLOWS_POOL_UPGRADER_H_
