#include "runner/unit_queries.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "base/version.h"
#include "runner/records.h"
#include "workload/hardware_units.h"
#include "workload/host_state.h"

namespace hostwave::run {

std::vector<NodeId> ListNodes(const Fleet& fleet, const UnitState& unit) {
  std::vector<NodeId> ids;
  for (const v1::NodeProgress& node : unit.record().nodes()) {
    if (const auto id = fleet.FindNode(node.name())) ids.push_back(*id);
  }
  return ids;
}

std::vector<UnitNode> ListUnitNodes(const Fleet& fleet, const UnitState& unit) {
  std::vector<UnitNode> nodes;
  for (int index = 0; index < unit.record().nodes_size(); ++index) {
    const v1::NodeProgress& baseline = unit.record().nodes(index);
    if (const auto id = fleet.FindNode(baseline.name()))
      nodes.push_back({index, baseline, *id, fleet.node(*id)});
  }
  return nodes;
}

std::vector<NodeId> FilterOldNodes(const Fleet& fleet,
                                   absl::Span<const NodeId> nodes,
                                   const v1::Upgrade& upgrade) {
  const auto is_old = [&](NodeId id) {
    return fleet.node(id).hardware.pool == upgrade.pool() &&
           !HasVersion(fleet.node(id).version, upgrade.to_version());
  };
  std::vector<NodeId> old_nodes;
  std::ranges::copy_if(nodes, std::back_inserter(old_nodes), is_old);
  return old_nodes;
}

std::vector<NodeId> ListPoolNodesToDisrupt(const Fleet& fleet,
                                           const UnitState& unit,
                                           const v1::Upgrade& upgrade) {
  const auto nodes = fleet.NodesInPool(upgrade.pool());
  if (unit.in_service()) return FilterOldNodes(fleet, nodes, upgrade);
  return {nodes.begin(), nodes.end()};
}

std::vector<NodeId> ListNodesToDisrupt(const Fleet& fleet,
                                       const UnitState& unit) {
  if (!unit.in_service()) return ListNodes(fleet, unit);
  std::vector<NodeId> nodes =
      ListPoolNodesToDisrupt(fleet, unit, unit.record().upgrades(0).upgrade());
  SortByName(fleet, nodes);
  return nodes;
}

const Pod* FindPodLostByUpgrade(const Context& context, const UnitState& unit) {
  const Fleet& fleet = context.fleet();
  for (const PodId id : ViewPods(fleet, ListNodesToDisrupt(fleet, unit))) {
    const PodClassification& pod = context.workloads().pod(id);
    if (pod.awaits_handshake ||
        (pod.kind == PodKind::kFragile && !context.policy().allow_pod_loss()))
      return &fleet.pod(id);
  }
  return nullptr;
}

bool DrainsHardwareUnit(const UnitState& unit, const UnitNode& member) {
  if (unit.in_service()) return false;
  return member.baseline.maintain() ||
         std::ranges::any_of(unit.record().upgrades(), [&](const auto& state) {
           return IsPerNode(state) &&
                  state.upgrade().pool() == member.node.hardware.pool;
         });
}

void AddNewNodes(const Context& context, UnitState& unit) {
  const Fleet& fleet = context.fleet();
  const int initial_count = unit.record().nodes_size();
  const auto add_node = [&](NodeId id, bool needs_maintenance) {
    if (!context.units.IndexNode(fleet.node(id).name, unit)) return;
    v1::NodeProgress& node = *context.units.Mutate(unit).add_nodes();
    node.set_name(fleet.node(id).name);
    node.set_maintain(needs_maintenance);
    RecordBaseline(fleet, fleet.node(id), node);
  };
  absl::flat_hash_set<NodeId> visited;
  for (const UnitNode& member : ListUnitNodes(fleet, unit)) {
    if (visited.contains(member.id) || !DrainsHardwareUnit(unit, member))
      continue;
    for (NodeId id :
         FindHardwareUnit(fleet, context.ledger().rules(), member.id)) {
      visited.insert(id);
      add_node(id, member.baseline.maintain());
    }
  }
  for (const v1::UpgradeProgress& state : unit.record().upgrades()) {
    if (IsPerNode(state) || !NeedsUpgrade(fleet, unit, state)) continue;
    for (NodeId id : ListPoolNodesToDisrupt(fleet, unit, state.upgrade()))
      add_node(id, false);
  }
  if (unit.record().nodes_size() == initial_count) return;
  auto& nodes = *context.units.Mutate(unit).mutable_nodes();
  std::sort(nodes.pointer_begin(), nodes.pointer_end(),
            [](const auto* a, const auto* b) { return a->name() < b->name(); });
}

bool NeedsUpgrade(const Fleet& fleet, const UnitState& unit,
                  const v1::UpgradeProgress& state) {
  if (state.step() != v1::UpgradeProgress::READ)
    return state.step() != v1::UpgradeProgress::DONE;
  const v1::Upgrade& upgrade = state.upgrade();
  if (IsPerNode(state)) {
    return !state.per_node_rejected() &&
           !FilterOldNodes(fleet, ListNodes(fleet, unit), upgrade).empty();
  }
  if (const auto nodes = fleet.NodesInPool(upgrade.pool()); !nodes.empty())
    return !FilterOldNodes(fleet, nodes, upgrade).empty();
  const NodePool* pool = fleet.FindPool(upgrade.pool());
  return pool != nullptr && !HasVersion(pool->version, upgrade.to_version());
}

bool NeedsUpgrade(const Fleet& fleet, const UnitState& unit) {
  return std::ranges::any_of(unit.record().upgrades(), [&](const auto& state) {
    return NeedsUpgrade(fleet, unit, state);
  });
}

bool SurgesNodeByNode(const Fleet& fleet, const UnitState& unit) {
  const auto nodes = fleet.NodesInPool(unit.record().pool());
  return unit.in_service() &&
         (nodes.empty() || !fleet.node(nodes[0]).hardware.multi_host_tpu);
}

MaintenanceEvents SummarizeEvents(const Fleet& fleet, const UnitState& unit) {
  MaintenanceEvents events;
  for (const auto& [index, baseline, id, node] : ListUnitNodes(fleet, unit)) {
    if (!baseline.maintain()) continue;
    if (baseline.triggered() || HasMaintenanceBegun(fleet, node, baseline)) {
      events.has_begun |=
          unit.is_held() || !HasRestarted(fleet, node, baseline);
    } else if (node.pending()) {
      events.is_pending = true;
      // An event with no start time is not the one that the plan waits for.
      events.is_fixed |= !node.maintenance->can_reschedule ||
                         (unit.schedule.awaits_maintenance &&
                          node.maintenance->start != absl::InfiniteFuture());
      events.due = std::min(events.due, node.maintenance->start);
    }
  }
  return events;
}

std::optional<std::string> FindSubBlockBlocker(const Fleet& fleet,
                                               const UnitState& unit) {
  std::map<std::string, int> own_counts;
  std::map<std::string, const Reservation::SubBlock*> pending;
  for (const auto& [index, baseline, id, node] : ListUnitNodes(fleet, unit)) {
    if (!IsGrouped(fleet, node)) continue;
    ++own_counts[node.hardware.sub_block];
    if (!baseline.maintain() || !node.pending()) continue;
    const Reservation::SubBlock* sub_block = FindSubBlock(fleet, node);
    if (sub_block == nullptr) {
      return absl::StrCat(node.name,
                          " is maintained by sub-block, and Compute Engine has "
                          "not described its sub-block");
    }
    pending[node.hardware.sub_block] = sub_block;
  }
  for (const auto& [id, sub_block] : pending) {
    const int foreign_count = sub_block->hosts_in_use - own_counts[id];
    if (foreign_count <= 0) continue;
    return absl::StrCat("sub-block ", sub_block->name, " holds ",
                        FormatCount(foreign_count, "VM"),
                        " that the run has not drained");
  }
  return std::nullopt;
}

StartTime ComputeStartTime(const Context& context, const UnitState& unit,
                           const MaintenanceEvents& events, absl::Time earliest,
                           absl::Duration duration) {
  // The run wakes slightly after a window opens, and must still fit a task that
  // the plan fitted exactly.
  constexpr absl::Duration kTolerance = absl::Minutes(1);
  if (events.has_begun && !events.is_pending) return {context.now(), true};
  const absl::Time window_start =
      events.is_fixed
          ? absl::InfiniteFuture()
          : context.run.calendar
                .FindNextFit(earliest,
                             std::max(duration - kTolerance, kTolerance))
                .value_or(absl::InfiniteFuture());
  if (window_start <= context.now() || events.due == absl::InfiniteFuture())
    return {window_start};
  const absl::Duration drain_time =
      unit.schedule.awaits_maintenance
          ? absl::ZeroDuration()
          : GetMaxGracePeriod(context.fleet(), unit) +
                FromProto(context.policy().durations().move());
  const absl::Time forced_start =
      events.due -
      (unit.rate_limit_delay + std::max(unit.schedule.lead_time, drain_time));
  return {std::min(forced_start, window_start), forced_start < window_start};
}

absl::Duration GetMaxGracePeriod(const Fleet& fleet, const UnitState& unit) {
  absl::Duration max_period;
  for (PodId pod : ViewPods(fleet, ListNodes(fleet, unit)))
    max_period = std::max(max_period, fleet.pod(pod).grace_period);
  return max_period;
}

absl::Duration GetRecoveryTime(const v1::Policy& policy) {
  return FromProto(policy.durations().move()) +
         FromProto(policy.durations().warm_up());
}

BudgetUsages ComputeUnitUsage(const Context& context, const UnitState& unit,
                              absl::Span<const NodeId> nodes, int width) {
  return SurgesNodeByNode(context.fleet(), unit)
             ? context.ledger().ComputeWorstCaseUsage(nodes, width)
             : context.ledger().ComputeUsage(nodes);
}

BudgetUsages ComputeRoundUsage(const Context& context, const UnitState& unit,
                               int width) {
  const std::vector<NodeId> nodes = ListNodesToDisrupt(context.fleet(), unit);
  BudgetUsages usages = ComputeUnitUsage(context, unit, nodes, width);
  // A Ready pod of a held or incomplete replica has no demand, but the replica
  // may serve when GKE evicts the pod. An exceeded budget cannot allow that.
  const BudgetTracker& budgets = context.ledger().budgets();
  for (const PodId id : ViewPods(context.fleet(), nodes)) {
    const PodClassification& pod = context.workloads().pod(id);
    if (!pod.healthy || (pod.gang != kNone &&
                         context.workloads().workload(pod.workload).suspend))
      continue;
    for (const BudgetId budget : budgets.GetPodBudgets(id)) {
      if (budgets.GetAllowance(budget) >= 0) continue;
      const std::string& name = budgets[budget].name;
      auto usage = std::ranges::lower_bound(usages, name, {},
                                            &LiveLedger::BudgetUsage::budget);
      if (usage == usages.end() || usage->budget != name)
        usage = usages.insert(usage, {name, 0, budgets.GetAllowance(budget)});
      usage->demand = std::max(usage->demand, 1);
    }
  }
  return usages;
}

const LiveLedger::BudgetUsage* FindExceeded(const BudgetUsages& usages) {
  const auto usage =
      std::ranges::find_if(usages, &LiveLedger::BudgetUsage::exceeds_budget);
  return usage == usages.end() ? nullptr : &*usage;
}

bool FitsNodeLimits(const Context& context, absl::Span<const NodeId> nodes) {
  return std::ranges::none_of(
      context.ledger().ComputeUsage(nodes), [](const auto& usage) {
        return usage.counts_nodes && usage.exceeds_budget();
      });
}

}  // namespace hostwave::run
