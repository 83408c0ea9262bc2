#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "planner/stages.h"
#include "planner/upgrades.h"
#include "workload/gang_grouping.h"
#include "workload/hardware_units.h"

namespace hostwave {
namespace {

class ScopeBuilder {
 public:
  ScopeBuilder(const PlanningInput& input, Diagnostics& diagnostics)
      : input_(input), diagnostics_(diagnostics) {}

  Scope Build() && {
    scope_.upgrades = FindUpgrades(input_, diagnostics_);
    scope_.units.reserve(input_.selected.size());
    for (const NodeId node : fleet_.SortedByName(input_.selected)) {
      if (IsDue(node)) AddUnit(node, "");
    }
    for (const PoolUpgrade& upgrade : scope_.upgrades) {
      for (const NodeId node : upgrade.nodes) {
        if (in_scope_.Contains(node) || !IsDue(node) ||
            !fleet_.node(node).pending())
          continue;
        AddUnit(node, absl::StrCat("pool ", upgrade.settings.pool(),
                                   " is upgraded only after its maintenance"));
      }
    }
    // The loop also visits the units that it appends.
    for (size_t unit = 0; unit < scope_.units.size(); ++unit)
      AddGangPeers(unit);
    SortUnits(fleet_, scope_.units);
    return std::move(scope_);
  }

 private:
  bool IsDue(NodeId node) const {
    return !FindExclusionReason(input_.rules, fleet_.node(node));
  }

  // `why` is empty for a selected node.
  void AddUnit(NodeId first, const std::string& why) {
    if (in_scope_.Contains(first)) return;
    const std::vector<NodeId> nodes =
        FindHardwareUnit(fleet_, input_.rules, first);
    Unit& unit = scope_.units.emplace_back();
    unit.nodes.assign(nodes.begin(), nodes.end());
    unit.maintained = unit.nodes;
    for (const NodeId id : unit.nodes) {
      in_scope_.Insert(id);
      const Node& node = fleet_.node(id);
      if (node.pending()) {
        unit.due = std::min(unit.due, node.maintenance->start);
        if (!node.maintenance->can_reschedule) {
          unit.is_fixed = true;
          unit.last_due = std::max(unit.last_due, node.maintenance->start);
        }
      }
      if (input_.selected.Contains(id) && IsDue(id)) continue;
      const std::string reason =
          why.empty() ? DescribeHardwareUnit(fleet_, input_.rules, id) +
                            " is maintained as one unit"
                      : why;
      diagnostics_.added_nodes[reason].push_back(id);
    }
  }

  void AddGangPeers(size_t unit) {
    const Workloads& workloads = input_.workloads;
    for (const GangId id :
         ListGangsOn(fleet_, workloads, scope_.units[unit].nodes)) {
      if (!visited_gangs_.insert(id).second) continue;
      const Gang& gang = workloads.gang(id);
      std::vector<NodeId> peers;
      for (const PodId pod : gang.pods) {
        const std::optional<NodeId> node = workloads.FindAssignedNode(pod);
        if (!node || in_scope_.Contains(*node) || !IsDue(*node) ||
            workloads.pod(pod).terminating) {
          continue;
        }
        // `assume_pending` does not extend to the CPU node of a job's driver.
        const Node& peer = fleet_.node(*node);
        if (peer.pending() ||
            peer.hardware.accelerator_kind != AcceleratorKind::kNone) {
          peers.push_back(*node);
        }
      }
      SortByName(fleet_, peers);
      for (const NodeId peer : peers) {
        AddUnit(peer, absl::StrCat(gang.name, " stops only once"));
      }
    }
  }

  const PlanningInput& input_;
  const Fleet& fleet_ = input_.fleet;
  Diagnostics& diagnostics_;
  Scope scope_;
  NodeSet in_scope_;
  absl::flat_hash_set<GangId> visited_gangs_;
};

}  // namespace

std::optional<v1::Reason> FindExclusionReason(const Rules& rules,
                                              const Node& node) {
  if (node.maintenance && node.maintenance->ongoing)
    return v1::ALREADY_UNDER_WAY;
  if (!node.pending() && !rules.policy().assume_pending())
    return v1::NOT_PENDING;
  if (rules.IsSkipped(node)) return v1::SKIPPED;
  if (node.hardware.provisioning == Provisioning::kSpot &&
      !rules.policy().maintain_spot()) {
    return v1::SPOT;
  }
  if (node.end_of_life != absl::InfiniteFuture() &&
      (!node.pending() || node.end_of_life <= node.maintenance->start)) {
    return v1::SHORT_LIVED;
  }
  return std::nullopt;
}

Scope FindScope(const PlanningInput& input, Diagnostics& diagnostics) {
  return ScopeBuilder(input, diagnostics).Build();
}

}  // namespace hostwave
