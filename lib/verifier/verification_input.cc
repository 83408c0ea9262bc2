#include "verifier/verification_input.h"

#include <optional>

#include "workload/hardware_units.h"

namespace hostwave::verifier {

VerificationInput::VerificationInput(const Fleet& fleet, const Rules& rules,
                                     const Calendar& calendar,
                                     const NodeSet& selected, absl::Time now)
    : fleet(fleet),
      rules(rules),
      calendar(calendar),
      selected(selected),
      now(now),
      unit_ids_(fleet.node_id_limit(), kNone),
      unit_sizes_(fleet.node_id_limit()) {
  for (const NodeId id : fleet.nodes().ids()) {
    const Node& node = fleet.node(id);
    if (selected.Contains(id)) selected_pools.insert(node.hardware.pool);
    if (node.down()) down_nodes_.Insert(id);
    if (node.pending() && !node.maintenance->can_reschedule)
      fixed_nodes_.Insert(id);
    if (unit_ids_[id] != kNone) continue;
    for (const NodeId member : FindHardwareUnit(fleet, rules, id)) {
      unit_ids_[member] = id;
      ++unit_sizes_[id];
    }
  }
  FindComponents();
}

// Union-find, with path halving.
void VerificationInput::FindComponents() {
  std::vector<NodeId>& parent = component_ids_ = unit_ids_;
  const auto find_root = [&](NodeId node) {
    while (parent[node] != node) node = parent[node] = parent[parent[node]];
    return node;
  };
  for (GangId gang(0); gang < workloads.gang_count(); ++gang) {
    std::optional<NodeId> root;
    for (const PodId pod : workloads.gang(gang).pods) {
      const std::optional<NodeId> node = workloads.FindAssignedNode(pod);
      if (!node) continue;
      if (!root) root = find_root(*node);
      parent[find_root(*node)] = *root;
    }
  }
  for (const NodeId node : fleet.nodes().ids()) parent[node] = find_root(node);
}

bool VerificationInput::IsPending(NodeId id) const {
  const Node& node = fleet.node(id);
  return node.maintenance ? node.pending() : policy.assume_pending();
}

absl::Time VerificationInput::GetDueTime(NodeId id) const {
  const Node& node = fleet.node(id);
  return node.pending() ? node.maintenance->start : absl::InfiniteFuture();
}

bool VerificationInput::IsExempt(v1::Reason reason, NodeId id) const {
  const Node& node = fleet.node(id);
  switch (reason) {
    case v1::NOT_PENDING:
      return !IsPending(id);
    case v1::SKIPPED:
      return rules.IsSkipped(node);
    case v1::ALREADY_UNDER_WAY:
      return node.maintenance_active || node.maintenance_requested ||
             (node.maintenance && node.maintenance->ongoing);
    case v1::SPOT:
      return node.hardware.provisioning == Provisioning::kSpot &&
             !policy.maintain_spot();
    case v1::SHORT_LIVED:
      return node.end_of_life != absl::InfiniteFuture() &&
             node.end_of_life <= GetDueTime(id);
    default:
      return false;
  }
}

bool VerificationInput::NeedsMaintenance(NodeId node) const {
  for (const auto reason : {v1::NOT_PENDING, v1::SKIPPED, v1::ALREADY_UNDER_WAY,
                            v1::SPOT, v1::SHORT_LIVED}) {
    if (IsExempt(reason, node)) return false;
  }
  return selected.Contains(node) || fleet.node(node).pending();
}

bool VerificationInput::NeedsBatchLimit(NodeId node) const {
  return !fleet.HasPodData(node) &&
         rules.GetStrategy(fleet.node(node).hardware.pool) != v1::PARALLEL;
}

}  // namespace hostwave::verifier
