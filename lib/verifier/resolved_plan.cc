#include "verifier/resolved_plan.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <set>

#include "absl/strings/str_split.h"
#include "base/times.h"
#include "workload/gang_grouping.h"

namespace hostwave::verifier {
namespace {

// Bounds the calendar expansion that an edited time can cause.
constexpr absl::Duration kMaxOutage = absl::Hours(24 * 365 * 100);

std::optional<absl::string_view> FindTaskError(const v1::Task& task) {
  if (task.kind() == v1::Task::KIND_UNSPECIFIED ||
      !v1::Task::Kind_IsValid(task.kind()))
    return "has no kind";
  if (!task.has_start() || !task.has_end()) return "lacks its start or end";
  if (FromProto(task.end()) <= FromProto(task.start()))
    return "does not end after it starts";
  if (task.nodes().empty()) return "has no nodes";
  return std::nullopt;
}

struct PlanResolver {
  // Returns the nodes that exist, sorted by name and with no duplicates.
  // `owner` is the subject of the messages about the other names.
  std::vector<NodeId> ResolveNodes(
      const google::protobuf::RepeatedPtrField<std::string>& names,
      absl::string_view owner) {
    std::vector<absl::string_view> sorted(names.begin(), names.end());
    std::ranges::sort(sorted);
    std::vector<NodeId> nodes;
    std::vector<NodeId> duplicates;
    std::set<absl::string_view> unknown;
    for (const absl::string_view name : sorted) {
      if (const std::optional<NodeId> node = fleet.FindNode(name)) {
        (!nodes.empty() && nodes.back() == *node ? duplicates : nodes)
            .push_back(*node);
      } else {
        unknown.insert(name);
      }
    }
    if (!unknown.empty()) {
      violations.AddByName(
          Violation::UNKNOWN_NODE, unknown,
          absl::StrCat(owner, " names nodes not in the fleet"));
    }
    violations.AddIfAny(Violation::NODE_TWICE, duplicates, owner,
                        " names nodes twice");
    return nodes;
  }

  void ResolveRefusals() {
    for (const v1::Refusal& refusal : plan.source.blocked()) {
      for (const NodeId node : ResolveNodes(refusal.nodes(), "`blocked`"))
        plan.blocked.Insert(node);
    }
    for (const v1::Refusal& refusal : plan.source.late()) {
      for (const NodeId node : ResolveNodes(refusal.nodes(), "`late`"))
        plan.late.Insert(node);
    }
    for (const v1::Refusal& refusal : plan.source.left_out()) {
      for (const NodeId node : ResolveNodes(refusal.nodes(), "`left_out`"))
        plan.left_out.emplace_back(refusal.reason(), node);
    }
  }

  void ResolveTasks(const Rules& rules) {
    absl::flat_hash_map<absl::string_view, const v1::Upgrade*> upgrades;
    for (const v1::Upgrade& upgrade : plan.source.upgrades())
      upgrades.emplace(upgrade.task(), &upgrade);
    plan.tasks.reserve(plan.source.tasks_size());
    plan.task_indexes.reserve(plan.source.tasks_size());
    for (const v1::Task& source : plan.source.tasks()) {
      const std::string& id = source.id();
      Task task = {.source = &source,
                   .upgrade = upgrades.contains(id) ? upgrades[id] : nullptr,
                   .start = FromProto(source.start()),
                   .end = FromProto(source.end())};
      if (const auto error = FindTaskError(source)) {
        violations.Add(Violation::MALFORMED, {}, task.name(), " ", *error);
        continue;
      }
      const int index = static_cast<int>(plan.tasks.size());
      if (!plan.task_indexes.emplace(id, index).second || id.empty()) {
        violations.Add(Violation::MALFORMED, {}, "task id \"", id,
                       "\" is empty or is used twice");
      }
      task.nodes = ResolveNodes(source.nodes(), task.name());
      task.drained_nodes = task.nodes;
      for (const v1::Upgrade& upgrade : plan.source.upgrades()) {
        if (task.is(v1::Task::UPGRADE) && upgrade.pool() == source.pool() &&
            upgrade.method() == v1::Upgrade::PER_NODE)
          task.drained_nodes.assign_range(
              FindHardwareUnits(fleet, rules, task.nodes) | std::views::join);
      }
      plan.tasks.push_back(std::move(task));
    }
  }

  void ResolveOutages() {
    std::vector<Interval> outages;
    absl::flat_hash_map<absl::string_view, int> indexes(plan.tasks.size());
    for (Task& task : plan.tasks) {
      const std::string& id = task.source->outage();
      if (id.empty() && task.is(v1::Task::UPGRADE)) continue;
      const int next = static_cast<int>(outages.size());
      task.outage_index =
          id.empty() ? next : indexes.emplace(id, next).first->second;
      if (task.outage_index == next) outages.emplace_back();
      Interval& outage = outages[task.outage_index];
      outage.start = std::min(outage.start, task.start);
      outage.end = std::max(outage.end, task.end);
    }
    // A task with no outage is a group by itself.
    std::vector<std::vector<Task*>> groups(outages.size());
    for (Task& task : plan.tasks) {
      int& index = task.outage_index;
      if (index != kNone) task.downtime = outages[index];
      if (task.downtime.end - task.downtime.start > kMaxOutage) {
        violations.Add(Violation::MALFORMED, {}, task.name(),
                       " has an outage longer than 100 years");
        index = kNone;
        task.end = task.start + absl::Seconds(1);
        task.downtime = {task.start, task.end};
      }
      (index == kNone ? groups.emplace_back() : groups[index]).push_back(&task);
    }
    for (const std::vector<Task*>& tasks : groups) ResolvePods(tasks);
  }

  // Resolves `moves` and `waits_for` of the tasks of one outage.
  void ResolvePods(const std::vector<Task*>& tasks) {
    absl::flat_hash_set<NodeId> nodes;  // Lazy: most tasks name no pod.
    const auto find_pod = [&](const Task& task,
                              absl::string_view name) -> std::optional<PodId> {
      if (nodes.empty()) {
        for (const Task* each : tasks)
          nodes.insert(each->drained_nodes.begin(), each->drained_nodes.end());
      }
      const std::pair<absl::string_view, absl::string_view> parts =
          absl::StrSplit(name, absl::MaxSplits('/', 1));
      const std::optional<PodId> pod = fleet.FindPod(parts.first, parts.second);
      if (pod && nodes.contains(fleet.NodeOf(*pod).value_or(kNone))) return pod;
      violations.Add(Violation::MALFORMED, {}, task.name(), " names pod ", name,
                     ", which is on no node of its outage");
      return std::nullopt;
    };
    for (Task* task : tasks) {
      for (const v1::Move& move : task->source->moves()) {
        const std::optional<PodId> pod = find_pod(*task, move.pod());
        const std::optional<NodeId> to = fleet.FindNode(move.to());
        if (!to) {
          violations.AddByName(
              Violation::UNKNOWN_NODE, {move.to()},
              "pod " + move.pod() + " moves to a node not in the fleet");
        } else if (pod && !plan.moved_pods.insert(*pod).second) {
          violations.Add(Violation::MALFORMED, {}, "pod ", move.pod(),
                         " moves twice");
        } else if (pod) {
          task->moves.push_back({*pod, *to});
        }
      }
      for (const std::string& name : task->source->waits_for()) {
        if (const auto pod = find_pod(*task, name))
          plan.awaited_pods.insert(*pod);
      }
    }
  }

  void IndexMaintenance() {
    plan.maintenance.resize(fleet.node_id_limit());
    std::vector<NodeId> duplicates;
    for (const Task& task : plan.tasks) {
      if (task.is(v1::Task::UPGRADE)) continue;
      for (const NodeId node : task.nodes) {
        if (plan.FindMaintenance(node)) duplicates.push_back(node);
        plan.maintenance[node] = &task;
      }
    }
    violations.AddIfAny(Violation::NODE_TWICE, duplicates,
                        "nodes are maintained twice");
  }

  const Fleet& fleet;
  ViolationCollector& violations;
  ResolvedPlan plan;
};

}  // namespace

ResolvedPlan ResolvePlan(const Fleet& fleet, const Rules& rules,
                         const v1::Plan& plan, ViolationCollector& violations) {
  PlanResolver resolver{fleet, violations, {.source = plan}};
  resolver.ResolveRefusals();
  resolver.ResolveTasks(rules);
  resolver.ResolveOutages();
  resolver.IndexMaintenance();
  return std::move(resolver.plan);
}

}  // namespace hostwave::verifier
