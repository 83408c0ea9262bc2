#ifndef HOSTWAVE_LIB_RUNNER_WORKFLOWS_PER_NODE_UPGRADE_H_
#define HOSTWAVE_LIB_RUNNER_WORKFLOWS_PER_NODE_UPGRADE_H_

#include <optional>
#include <string>
#include <vector>

#include "runner/workflows/surge.h"

namespace hostwave::run {

// The state that the per-node upgrades of one pool share.
struct PerNodePool {
  std::optional<int> owner;  // The unit that may have an operation on the pool.
  absl::btree_set<int> waiting_units;
  bool is_accepted = false;  // GKE has upgraded a named node, and no other.
};

// Upgrades a unit's drained nodes by naming them to GKE. A pool takes one
// operation at a time, so the unit that owns it also names the nodes of the
// units that wait for it. The pool's first operation names a single node. If
// GKE refuses that, or touches another node, no unit of the pool tries again,
// and its stepped surge upgrades what is left.
class PerNodeUpgrade : public Surge {
 public:
  PerNodeUpgrade(const PoolSteps& steps, PerNodePool& shared)
      : Surge(steps), shared_(shared) {}

 private:
  bool BeginRound() override;
  Decision CheckRequest() override;
  void FillRequest(v1::Action& action) const override;
  void MonitorOperation() override;
  void EndOperation(const absl::Status& status) override;
  bool AllowsOldNodes() const override { return true; }
  void EndRound() override;

  bool IsNamedByOwner() const;
  bool IsOverNodeLimit(absl::Span<const NodeId> nodes) const;
  std::vector<std::string> SelectNodes() const;
  std::vector<NodeId> ListNamedOldNodes() const;
  bool HasTouchedOtherNode() const;
  void Reject(absl::string_view cause);

  PerNodePool& shared_;
};

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_WORKFLOWS_PER_NODE_UPGRADE_H_
