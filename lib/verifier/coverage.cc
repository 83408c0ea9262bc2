#include <algorithm>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "verifier/checks.h"
#include "workload/hardware_units.h"

namespace hostwave::verifier {
namespace {

bool IsUpgradedPerNode(const v1::Plan& plan, const Node& node) {
  return std::ranges::any_of(plan.upgrades(), [&](const v1::Upgrade& upgrade) {
    return upgrade.method() == v1::Upgrade::PER_NODE &&
           upgrade.pool() == node.hardware.pool && NeedsUpgrade(node, upgrade);
  });
}

// Whether something prevents the nodes of `component` from going down at once.
bool MaySplit(const CheckContext& context,
              const std::vector<NodeId>& component) {
  const VerificationInput& input = context.input;
  absl::flat_hash_set<NodeId> disrupted_units;
  for (const NodeId node : component) {
    if (context.plan.blocked.Contains(node) || input.IsFixed(node) ||
        input.IsExempt(v1::SKIPPED, node))
      return true;
    if (context.plan.FindMaintenance(node) || input.IsPending(node) ||
        IsUpgradedPerNode(context.plan.source, context.fleet.node(node)))
      disrupted_units.insert(input.GetUnitId(node));
  }
  std::vector<TargetId> targets;
  for (const NodeId node : component) {
    if (!disrupted_units.contains(input.GetUnitId(node))) continue;
    targets.push_back(node);
    for (const PodId pod : context.fleet.PodsOn(node))
      targets.push_back(context.budgets.GetTarget(pod));
  }
  for (const auto& [id, amount] : context.budgets.SumDemands(targets)) {
    const Budget& budget = context.budgets.budget(id);
    if (amount > budget.allowance - budget.widening) return true;
  }
  return false;
}

}  // namespace

void CheckCoverage(const CheckContext& context) {
  const VerificationInput& input = context.input;
  const ResolvedPlan& plan = context.plan;
  NodeSet refused = plan.blocked;
  for (const auto& [reason, node] : plan.left_out) {
    if (input.IsExempt(reason, node)) refused.Insert(node);
  }
  std::vector<NodeId> missing;
  NodeSet due_components;
  for (const NodeId id : input.selected.ids()) {
    if (!input.IsPending(id)) continue;
    due_components.Insert(input.GetComponentId(id));
    if (!plan.FindMaintenance(id) && !refused.Contains(id))
      missing.push_back(id);
  }
  context.violations.AddIfAny(Violation::NODE_MISSING, missing,
                              "nodes that are due are not planned, and "
                              "`left_out` has no valid reason for them");

  const std::vector<NodeId> all = context.fleet.nodes().ids();
  // An upgrade requires that every pending node of its pool is maintained
  // first.
  if (!context.policy.upgrade_to().empty()) {
    for (const NodeId id : all) {
      const Node& node = context.fleet.node(id);
      if (node.pending() && input.selected_pools.contains(node.hardware.pool))
        due_components.Insert(input.GetComponentId(id));
    }
  }
  const auto is_unneeded = [&](NodeId node) {
    return plan.FindMaintenance(node) &&
           !due_components.Contains(input.GetComponentId(node));
  };
  context.violations.AddIfAny(
      Violation::NODE_FORBIDDEN, FilterNodes(all, is_unneeded),
      "no selected node with pending maintenance requires these nodes");
  const auto is_skipped = [&](NodeId id) {
    return input.IsExempt(v1::SKIPPED, id);
  };
  for (const Task& task : plan.tasks) {
    context.violations.AddIfAny(
        Violation::NODE_FORBIDDEN, FilterNodes(task.drained_nodes, is_skipped),
        task.name(), " takes nodes that the policy skips");
  }
}

void CheckHardwareUnits(const CheckContext& context) {
  const VerificationInput& input = context.input;
  for (const Task& task : context.plan.tasks) {
    // An upgrade covers one pool, even if a unit has nodes in other pools.
    if (task.is(v1::Task::UPGRADE)) continue;
    absl::flat_hash_map<NodeId, std::vector<NodeId>> units;
    for (const NodeId id : task.nodes) units[input.GetUnitId(id)].push_back(id);
    for (const auto& [unit, nodes] : units) {
      if (nodes.size() == input.GetUnitSize(unit)) continue;
      context.violations.Add(
          Violation::SPLIT_UNIT, nodes, task.name(), " takes ", nodes.size(),
          " of the ", input.GetUnitSize(unit), " nodes of ",
          DescribeHardwareUnit(input.fleet, input.rules, nodes[0]));
    }
  }
}

void CheckGangs(const CheckContext& context) {
  absl::flat_hash_map<NodeId, std::vector<NodeId>> components;
  for (const NodeId node : context.fleet.nodes().ids())
    components[context.input.GetComponentId(node)].push_back(node);
  absl::flat_hash_map<NodeId, bool> may_split;  // A cache, by component.
  for (GangId id(0); id < context.workloads.gang_count(); ++id) {
    const Gang& gang = context.workloads.gang(id);
    std::vector<NodeId> nodes;
    absl::flat_hash_set<absl::Time> starts;
    for (const PodId pod : gang.pods) {
      const std::optional<NodeId> node = context.fleet.NodeOf(pod);
      if (!node || context.workloads.pod(pod).terminating) continue;
      const Task* task = context.plan.FindMaintenance(*node);
      if (!task && !context.input.NeedsMaintenance(*node)) continue;
      nodes.push_back(*node);
      starts.insert(task ? task->start : absl::InfiniteFuture());
    }
    if (starts.size() <= 1) continue;
    const NodeId component = context.input.GetComponentId(nodes[0]);
    if (!may_split.contains(component))
      may_split[component] = MaySplit(context, components[component]);
    if (may_split[component]) continue;
    context.violations.Add(Violation::SPLIT_GANG, nodes, gang.name,
                           " stops more than once, although its nodes could be "
                           "maintained together");
  }
}

}  // namespace hostwave::verifier
