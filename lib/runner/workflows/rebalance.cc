#include "runner/workflows/rebalance.h"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "runner/drain.h"
#include "runner/node_steps.h"
#include "runner/records.h"
#include "runner/unit_queries.h"
#include "workload/gang_grouping.h"

namespace hostwave::run {
namespace {

// Nodes of one unit that go down at the same time.
using NodeGroup = std::vector<NodeId>;

// The scheduler may put another node over budget after each attempt.
constexpr int kMaxFailedAttempts = 3;
// A search scans the entire fleet, and all units may be refused at once.
constexpr int kMaxFailedSearches = 32;

std::vector<NodeGroup> ListNodeGroups(const Fleet& fleet,
                                      const UnitState& unit) {
  if (!SurgesNodeByNode(fleet, unit)) return {ListNodes(fleet, unit)};
  std::vector<NodeGroup> groups;
  for (NodeId node : ListNodesToDisrupt(fleet, unit)) groups.push_back({node});
  return groups;
}

// The total amount by which taking `group` down would exceed the budgets.
int ComputeExcess(const Context& context, const UnitState& unit,
                  const NodeGroup& group) {
  int excess = 0;
  for (const auto& usage : ComputeUnitUsage(context, unit, group, 1)) {
    if (usage.exceeds_budget()) excess += usage.demand - usage.allowance;
  }
  return excess;
}

// The nodes of `units` that one more replica from `group` would put over
// budget.
NodeSet FindFullNodes(const Context& context, const UnitState& unit,
                      const NodeGroup& group, const auto& units) {
  absl::flat_hash_map<std::string, int> max_pod_demand;  // By exceeded budget.
  for (const auto& usage : ComputeUnitUsage(context, unit, group, 1)) {
    if (usage.exceeds_budget()) max_pod_demand[usage.budget] = 1;
  }
  for (PodId pod : ViewPods(context.fleet(), group)) {
    for (const auto& usage : context.ledger().ComputePodUsage(pod)) {
      const auto entry = max_pod_demand.find(usage.budget);
      if (entry != max_pod_demand.end())
        entry->second = std::max(entry->second, usage.demand);
    }
  }
  const auto is_at_limit = [&](const LiveLedger::BudgetUsage& usage) {
    const auto entry = max_pod_demand.find(usage.budget);
    return entry != max_pod_demand.end() &&
           usage.demand + entry->second > usage.allowance;
  };
  NodeSet full_nodes;
  for (const UnitState& other : units) {
    if (other.is_done()) continue;
    for (const NodeGroup& nodes : ListNodeGroups(context.fleet(), other)) {
      if (std::ranges::none_of(context.ledger().ComputeUsage(nodes),
                               is_at_limit))
        continue;
      for (NodeId node : nodes) full_nodes.Insert(node);
    }
  }
  return full_nodes;
}

// Searches for moves off `group`, and writes them to the unit's record. Returns
// the node that the pods leave.
std::optional<NodeId> PlanRelocation(
    const Context& context, UnitState& unit, const NodeGroup& group,
    const NodeSet& full_nodes,
    const absl::flat_hash_set<std::string>& evictable) {
  const Fleet& fleet = context.fleet();
  const Workloads& workloads = context.workloads();
  if (unit.in_service()) {
    const v1::Admission admission = context.ledger().Check(
        group, LiveLedger::MoveScope::kAny, full_nodes.ids());
    for (const v1::Move& move : admission.moves())
      context.units.Mutate(unit).add_moves(move.pod());
    if (!admission.moves().empty()) return group[0];
  }
  // No capacity is free, so other pods must be displaced.
  OverBudgetNodeSet search = {
      .nodes = group,
      .partner_nodes = fleet.SortedByName(fleet.nodes() - full_nodes),
      .evictable_workloads = evictable};
  std::erase_if(search.partner_nodes, [&](NodeId node) {
    return std::ranges::contains(group, node) ||
           context.ledger().rules().IsSkipped(fleet.node(node));
  });
  for (GangId gang :
       ListGangsOn(fleet, workloads, ListNodesToDisrupt(fleet, unit))) {
    if (workloads.workload(workloads.gang(gang).workload).suspend)
      search.stopping_gangs.insert(gang);
  }
  const std::optional<Exchange> exchange =
      context.ledger().FindExchange(search);
  if (!exchange) return std::nullopt;
  v1::Unit& record = context.units.Mutate(unit);
  for (PodId pod : exchange->outgoing_pods)
    record.add_moves(QualifyName(fleet.pod(pod)));
  for (PodId pod : exchange->displaced)
    *record.add_displaced() = MakePodRef(fleet.pod(pod));
  record.set_surplus_left(std::max(
      0, ComputeExcess(context, unit, group) - exchange->excess_reduction));
  return exchange->outgoing_pods.empty()
             ? group[0]
             : *fleet.NodeOf(exchange->outgoing_pods[0]);
}

// Records `source` for cordoning, and as many of the unit's full nodes as the
// node limits allow, so that the pods do not move to them.
void PlanCordons(const Context& context, UnitState& unit, NodeId source,
                 const NodeSet& full_nodes) {
  absl::flat_hash_map<std::string, int> total_demand;
  const auto try_add = [&](NodeId node) {
    BudgetUsages usages = context.ledger().ComputeUsage({node});
    std::erase_if(usages,
                  [](const auto& usage) { return !usage.counts_nodes; });
    for (auto& usage : usages) usage.demand += total_demand[usage.budget];
    if (FindExceeded(usages) != nullptr) return false;
    for (const auto& usage : usages) total_demand[usage.budget] = usage.demand;
    return true;
  };
  v1::Unit& record = context.units.Mutate(unit);
  record.set_crowded_node(context.fleet().node(source).name);
  record.set_marked(true);
  if (!try_add(source)) return;
  for (NodeId node : ListNodes(context.fleet(), unit)) {
    if (node != source && full_nodes.Contains(node) && try_add(node))
      record.add_closed_nodes(context.fleet().node(node).name);
  }
}

// The pods of the unit's `moves` that are still on `group`.
std::vector<PodId> ListPodsToMove(const Fleet& fleet, const UnitState& unit,
                                  const NodeGroup& group) {
  std::vector<PodId> pods;
  for (const std::string& name : unit.record().moves()) {
    const auto [ns, pod] =
        std::pair<std::string, std::string>(absl::StrSplit(name, '/'));
    const std::optional<PodId> id = fleet.FindPod(ns, pod);
    if (id && std::ranges::contains(group, fleet.NodeOf(*id)))
      pods.push_back(*id);
  }
  return pods;
}

// The pods of the unit's `displaced` that still exist.
std::vector<PodId> ListPodsToDisplace(const Fleet& fleet,
                                      const UnitState& unit) {
  std::vector<PodId> pods;
  for (const v1::PodRef& ref : unit.record().displaced()) {
    const std::optional<PodId> id = fleet.FindPod(ref.namespace_(), ref.name());
    if (id && fleet.pod(*id).uid == ref.uid()) pods.push_back(*id);
  }
  return pods;
}

}  // namespace

Rebalance::Rebalance(const Context& context, const v1::Plan& plan)
    : context_(context) {
  for (const v1::WorkloadImpact& workload : plan.workloads())
    planned_workloads_.insert(workload.name());
}

bool Rebalance::PlanAttempt(UnitState& unit) {
  if (failed_search_count_ >= kMaxFailedSearches) return false;
  std::optional<NodeGroup> first;  // The first that is over budget.
  int excess = 0;
  for (NodeGroup& group : ListNodeGroups(context_.fleet(), unit)) {
    if (!FitsNodeLimits(context_, group)) return false;
    excess += ComputeExcess(context_, unit, group);
    if (excess > 0 && !first) first = std::move(group);
  }
  const bool has_progress =
      !unit.record().has_min_surplus() || excess < unit.record().min_surplus();
  if (!first || (!has_progress &&
                 unit.record().failed_rebalance_count() >= kMaxFailedAttempts))
    return false;
  const NodeSet full_nodes =
      FindFullNodes(context_, unit, *first, context_.units);
  const std::optional<NodeId> source =
      PlanRelocation(context_, unit, *first, full_nodes, planned_workloads_);
  if (!source) {
    ++failed_search_count_;
    return false;
  }
  v1::Unit& record = context_.units.Mutate(unit);
  if (has_progress) {
    record.set_min_surplus(excess);
  } else {
    record.set_failed_rebalance_count(record.failed_rebalance_count() + 1);
  }
  PlanCordons(context_, unit, *source, full_nodes);
  return true;
}

bool Rebalance::StopsJob(const UnitState& unit) const {
  const Fleet& fleet = context_.fleet();
  std::vector<PodId> pods = ListPodsToMove(fleet, unit, ListNodes(fleet, unit));
  pods.append_range(ListPodsToDisplace(fleet, unit));
  return std::ranges::any_of(pods, [&](PodId pod) {
    return context_.workloads().pod(pod).kind == PodKind::kBatch;
  });
}

void Rebalance::Reconcile(UnitState& unit) const {
  const Fleet& fleet = context_.fleet();
  const std::string& name = unit.record().crowded_node();
  const std::optional<NodeId> node = fleet.FindNode(name);
  if (!node) return RequeueUnit(context_, unit, name + " is gone");
  if (SummarizeEvents(fleet, unit).has_begun)
    return RequeueUnit(context_, unit, "its maintenance has begun");
  if (!fleet.node(*node).cordoned)
    return EnterPhase(context_, unit, v1::Unit::CORDONING);
  const NodeGroup group =
      SurgesNodeByNode(fleet, unit) ? NodeGroup{*node} : ListNodes(fleet, unit);
  if (!context_.actions.HasActions(unit)) {
    // This covers the full nodes that the node limits left uncordoned.
    const NodeSet full_nodes =
        FindFullNodes(context_, unit, group, std::span(&unit, 1));
    TaintNodes(context_, unit, fleet.SortedByName(full_nodes));
  }
  std::vector<PodId> pods = ListPodsToMove(fleet, unit, group);
  // The node stays cordoned until the replacement pods serve elsewhere.
  if (pods.empty() &&
      ComputeExcess(context_, unit, group) <= unit.record().surplus_left()) {
    return RequeueUnit(
        context_, unit,
        absl::StrCat("moved pods off ", name, ", which exceeded a budget"));
  }
  SortPods(fleet, pods);
  RelocatePods(context_, unit, pods, ListPodsToDisplace(fleet, unit),
               name +
                   " exceeds a budget, and no replacement pod became Ready on "
                   "another node within drain_timeout");
}

}  // namespace hostwave::run
