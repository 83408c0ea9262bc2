#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/text.h"
#include "base/times.h"
#include "hostwave/select.h"
#include "verifier/checks.h"

namespace hostwave::verifier {
namespace {

// Targets, and worst-case demands of surges, each with the node that causes it.
struct Disruptions {
  std::vector<std::pair<TargetId, NodeId>> targets;
  std::vector<std::pair<Demand, NodeId>> demands;
};

// What changes at one instant, in the order of the fields.
struct TimelineEntry {
  Disruptions ending;
  // Pods that move one at a time, each Ready before the next is evicted.
  std::vector<std::pair<TargetId, NodeId>> moves;
  Disruptions starting;
};

// The instants at which the tasks of a plan start and end disruptions.
class DisruptionTimeline : CheckContext {
 public:
  explicit DisruptionTimeline(const CheckContext& context)
      : CheckContext(context) {
    for (const Task& task : plan.tasks) {
      const bool is_surge = task.outage_index == kNone;
      if (is_surge && (task.upgrade == nullptr || task.nodes.empty())) continue;
      is_surge ? AddSurge(task, *task.upgrade) : AddOutage(task);
      for (const Move& move : task.moves) {
        entries_[task.downtime.start].moves.emplace_back(
            budgets.GetTarget(move.pod), *fleet.NodeOf(move.pod));
      }
    }
    for (const auto& [gang, stop] : job_stops_)
      AddDisruptions({.targets = {{gang, stop.first_node}}}, stop.interval);
  }

  const auto& entries() const { return entries_; }

 private:
  struct JobStop {
    Interval interval;
    NodeId first_node;
  };

  bool CountsAgainstBudgets(PodId pod) const {
    return !budgets.demands(budgets.GetTarget(pod)).empty() &&
           !workloads.pod(pod).terminating && !plan.awaited_pods.contains(pod);
  }

  bool IsExternallyCordoned(NodeId id) const {
    return fleet.node(id).cordoned && fleet.node(id).held_by.empty();
  }

  // The nodes that could receive a pod, with an upper bound of their free
  // capacity.
  std::vector<std::pair<NodeId, Resources>> ListDestinations() const {
    std::vector<std::pair<NodeId, Resources>> nodes;
    for (const NodeId id : fleet.nodes().ids()) {
      if (IsExternallyCordoned(id)) continue;
      Resources free = fleet.node(id).allocatable;
      for (const PodId pod : fleet.PodsOn(id)) {
        if (!fleet.pod(pod).finished() && !plan.moved_pods.contains(pod))
          free -= fleet.pod(pod).requests;
      }
      nodes.emplace_back(id, free);
    }
    return nodes;
  }

  // Whether `pod` stays down after the outage: `node` is externally cordoned,
  // no upgrade replaces it, and no other node fits even this one pod.
  bool StaysDown(PodId pod, NodeId node) {
    if (!IsExternallyCordoned(node) || !policy.upgrade_to().empty())
      return false;
    if (!destinations_) destinations_ = ListDestinations();
    return std::ranges::none_of(*destinations_, [&](const auto& destination) {
      return destination.second.Covers(fleet.pod(pod).requests) &&
             Admits(fleet.node(destination.first), fleet.pod(pod));
    });
  }

  void AddOutage(const Task& task) {
    const auto [start, end] = task.downtime;
    Disruptions disruptions;
    for (const NodeId node : task.drained_nodes) {
      disruptions.targets.emplace_back(node, node);
      for (const PodId pod : fleet.PodsOn(node)) {
        if (!CountsAgainstBudgets(pod) || plan.moved_pods.contains(pod))
          continue;
        const TargetId target = budgets.GetTarget(pod);
        const GangId gang = workloads.pod(pod).gang;
        if (gang == kNone || workloads.gang(gang).serving) {
          disruptions.targets.emplace_back(target, node);
          if (StaysDown(pod, node))
            entries_[start].starting.targets.emplace_back(target, node);
        } else {
          // A training gang stays stopped from its first outage to its last.
          auto& [interval, first_node] = job_stops_[target];
          if (start < interval.start) first_node = node;
          interval.start = std::min(interval.start, start);
          interval.end = std::max(interval.end, end);
        }
      }
    }
    AddDisruptions(disruptions, task.downtime);
  }

  // GKE chooses the order of the nodes, so each budget assumes its worst case.
  void AddSurge(const Task& task, const v1::Upgrade& upgrade) {
    absl::flat_hash_set<PodId> moved_out;
    for (const Task& other : plan.tasks) {
      for (const Move& move : other.moves) {
        if (other.start <= task.start &&
            fleet.node(move.to).hardware.pool != upgrade.pool())
          moved_out.insert(move.pod);
      }
    }
    std::vector<std::vector<TargetId>> nodes(task.nodes.size());
    std::vector<std::vector<TargetId>> pods(task.nodes.size());
    Disruptions disruptions;
    for (const auto [index, node] : std::views::enumerate(task.nodes)) {
      if (!NeedsUpgrade(fleet.node(node), upgrade)) continue;
      nodes[index].push_back(node);
      for (const PodId pod : fleet.PodsOn(node)) {
        if (!CountsAgainstBudgets(pod) || moved_out.contains(pod)) continue;
        if (workloads.pod(pod).gang != kNone &&
            workloads.workload(workloads.pod(pod).workload).suspend) {
          // It is suspended for the whole task, whichever nodes are down.
          disruptions.targets.emplace_back(budgets.GetTarget(pod), node);
        } else {
          pods[index].push_back(budgets.GetTarget(pod));
        }
      }
    }
    const auto is_in_first_unit = [&](NodeId node) {
      return input.GetUnitId(node) == input.GetUnitId(task.nodes[0]);
    };
    const int64_t node_count = std::ssize(task.nodes);
    const bool atomic =
        fleet.node(task.nodes[0]).hardware.multi_host_tpu ||
        (node_count > 1 && std::ranges::all_of(task.nodes, is_in_first_unit));
    const int64_t unavailable = atomic ? node_count : upgrade.max_unavailable();
    const int64_t surge = atomic ? 0 : upgrade.max_surge();
    AddWorstCase(task, nodes, unavailable, disruptions);
    AddWorstCase(task, pods, unavailable + surge, disruptions);
    AddDisruptions(disruptions, task.downtime);
  }

  // Adds, for each budget, the demands of the `width` nodes that demand most.
  // `targets` has one list for each element of `task.nodes`.
  void AddWorstCase(const Task& task,
                    const std::vector<std::vector<TargetId>>& targets,
                    int64_t width, Disruptions& disruptions) const {
    absl::flat_hash_map<int, std::vector<std::pair<int, NodeId>>> by_budget;
    std::vector<TargetId> all;
    for (const auto& [node, on_node] : std::views::zip(task.nodes, targets)) {
      all.append_range(on_node);
      for (const auto& [id, amount] : budgets.SumDemands(on_node))
        by_budget[id].emplace_back(amount, node);
    }
    // A gang on several nodes is counted on each, so limit the sum to the
    // total.
    for (auto [id, remaining] : budgets.SumDemands(std::move(all))) {
      auto& largest = by_budget[id];
      std::ranges::stable_sort(largest, std::greater(),
                               &std::pair<int, NodeId>::first);
      for (int64_t i = 0; i < std::min(width, std::ssize(largest)); ++i) {
        const int amount = std::min(largest[i].first, remaining);
        remaining -= amount;
        disruptions.demands.push_back({{id, amount}, largest[i].second});
      }
    }
  }

  void AddDisruptions(const Disruptions& disruptions, Interval interval) {
    const auto append_to = [&](Disruptions& to) {
      to.targets.append_range(disruptions.targets);
      to.demands.append_range(disruptions.demands);
    };
    append_to(entries_[interval.start].starting);
    append_to(entries_[interval.end].ending);
  }

  absl::btree_map<absl::Time, TimelineEntry> entries_;
  absl::flat_hash_map<TargetId, JobStop> job_stops_;
  std::optional<std::vector<std::pair<NodeId, Resources>>> destinations_;
};

// Sweeps over a timeline, and reports each budget when it is first exceeded.
class BudgetSweep : CheckContext {
 public:
  explicit BudgetSweep(const CheckContext& context) : CheckContext(context) {}

  void ApplyEntry(absl::Time time, const TimelineEntry& entry) {
    UpdateUsage(entry.ending, -1);
    Causes causes;
    for (const auto& [target, node] : entry.moves) {
      for (const Demand& demand : budgets.demands(target))
        causes.emplace_back(demand.budget_id, node);
    }
    ReportExceeded(time, causes, /*moving_count=*/1);
    ReportExceeded(time, UpdateUsage(entry.starting, +1), /*moving_count=*/0);
  }

 private:
  // The id of each budget whose usage changes, and the node that changes it.
  using Causes = std::vector<std::pair<int, NodeId>>;

  Causes UpdateUsage(const Disruptions& disruptions, int sign) {
    Causes causes;
    const auto apply = [&](const Demand& demand, NodeId node) {
      usage_[demand.budget_id] += sign * demand.amount;
      causes.emplace_back(demand.budget_id, node);
    };
    for (const auto& [target, node] : disruptions.targets) {
      // Only the first start and the last end of overlapping disruptions count.
      int& count = disruption_counts_[target];
      if ((sign > 0 ? count++ : --count) > 0) continue;
      for (const Demand& demand : budgets.demands(target)) apply(demand, node);
    }
    for (const auto& [demand, node] : disruptions.demands) apply(demand, node);
    return causes;
  }

  // `moving_count` is added to the usage of each budget in `causes`.
  void ReportExceeded(absl::Time time, const Causes& causes, int moving_count) {
    absl::flat_hash_map<int, std::vector<NodeId>> exceeded;
    for (const auto& [id, node] : causes) {
      if (usage_[id] + moving_count > budgets.budget(id).allowance &&
          !reported_ids_.contains(id))
        exceeded[id].push_back(node);
    }
    for (const auto& [id, nodes] : exceeded) {
      const Budget& budget = budgets.budget(id);
      reported_ids_.insert(id);
      violations.Add(Violation::BUDGET_BROKEN, nodes, budget.name, " lets ",
                     FormatCount(std::max(budget.allowance, 0), budget.unit),
                     " go, but at ", FormatTimestamp(time), " the plan takes ",
                     usage_[id] + moving_count,
                     moving_count > 0 ? ", counting a pod that moves" : "");
    }
  }

  // By TargetId, and by budget id.
  std::vector<int> disruption_counts_ =
      std::vector<int>(budgets.target_count());
  std::vector<int64_t> usage_ = std::vector<int64_t>(budgets.budget_count());
  absl::flat_hash_set<int> reported_ids_;
};

}  // namespace

void CheckBudgets(const CheckContext& context) {
  const v1::Policy& policy = context.policy;
  if (policy.unknown_batch_size() <= 0 && policy.batch_size() <= 0) {
    const auto needs_limit = [&](NodeId node) {
      return context.plan.FindMaintenance(node) &&
             context.input.NeedsBatchLimit(node);
    };
    context.violations.AddIfAny(
        Violation::BUDGET_BROKEN,
        FilterNodes(context.input.selected.ids(), needs_limit),
        "the policy has no batch size for nodes with no pod data");
  }
  BudgetSweep sweep(context);
  const DisruptionTimeline timeline(context);
  for (const auto& [time, entry] : timeline.entries())
    sweep.ApplyEntry(time, entry);
}

}  // namespace hostwave::verifier
