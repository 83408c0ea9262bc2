#include "base/times.h"

#include <algorithm>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/text.h"
#include "verifier/checks.h"

namespace hostwave::verifier {
namespace {

std::vector<NodeId> ListFixedNodes(const VerificationInput& input,
                                   const Task& task) {
  return FilterNodes(task.nodes, [&](NodeId id) { return input.IsFixed(id); });
}

void CheckMaintainTask(const CheckContext& context, const Task& task) {
  absl::Duration maintenance_time;
  absl::Duration grace_period;
  for (const NodeId id : task.nodes) {
    const Node& node = context.fleet.node(id);
    maintenance_time = std::max(maintenance_time,
                                context.input.rules.GetMaintenanceTime(node));
    for (const PodId pod : context.fleet.PodsOn(id)) {
      const PodClassification& pod_class = context.workloads.pod(pod);
      if (pod_class.kind != PodKind::kIgnored &&
          !context.plan.moved_pods.contains(pod))
        grace_period = std::max(grace_period, pod_class.grace_period);
    }
  }
  const v1::Durations& durations = context.policy.durations();
  const auto required = maintenance_time + FromProto(durations.margin()) +
                        grace_period + FromProto(durations.warm_up());
  if (const auto actual = task.end - task.start; actual < required) {
    context.violations.Add(Violation::TOO_SHORT, task.nodes, task.name(),
                           " is ", FormatShortDuration(required - actual),
                           " short of the ", FormatShortDuration(required),
                           " that it needs");
  }
  context.violations.AddIfAny(Violation::MALFORMED,
                              ListFixedNodes(context.input, task), task.name(),
                              " triggers events that cannot be rescheduled");
}

void CheckAwaitTask(const CheckContext& context, const Task& task) {
  const VerificationInput& input = context.input;
  const std::vector<NodeId> fixed = ListFixedNodes(input, task);
  if (fixed.empty()) {
    context.violations.Add(Violation::MALFORMED, task.nodes, task.name(),
                           " awaits no event that is fixed");
  }
  if (task.start < input.now) {
    context.violations.Add(Violation::OUTSIDE_WINDOW, task.nodes, task.name(),
                           " starts in the past");
  }
  const auto is_uncovered = [&](NodeId id) {
    const absl::Time due = input.GetDueTime(id);
    return task.start > std::max(input.now, due) ||
           task.end < due +
                          input.rules.GetMaintenanceTime(input.fleet.node(id)) +
                          FromProto(input.policy.durations().margin());
  };
  context.violations.AddIfAny(Violation::TOO_SHORT,
                              FilterNodes(fixed, is_uncovered), task.name(),
                              " does not cover the time that Google has set");
}

// An AWAIT_MAINTENANCE task triggers its hardware units with no fixed event.
bool TriggersMaintenance(const VerificationInput& input, const Task& task) {
  if (!task.is(v1::Task::AWAIT_MAINTENANCE)) return task.is(v1::Task::MAINTAIN);
  absl::flat_hash_set<NodeId> units, fixed_units;
  for (const NodeId node : task.nodes) {
    units.insert(input.GetUnitId(node));
    if (input.IsFixed(node)) fixed_units.insert(input.GetUnitId(node));
  }
  return !fixed_units.empty() && fixed_units.size() < units.size();
}

bool IsOpenThroughout(const Calendar& calendar, absl::Time start,
                      absl::Time end) {
  absl::Duration open_time;
  for (const auto& interval : calendar.ListOpenIntervals(start, end))
    open_time += interval.end - interval.start;
  return open_time >= end - start;
}

void CheckWindows(const CheckContext& context) {
  const Calendar& calendar = context.input.calendar;
  // A cache: many tasks share one interval, and expanding the calendar is slow.
  absl::flat_hash_map<std::pair<absl::Time, absl::Time>, bool> is_open;
  for (const Task& task : context.plan.tasks) {
    if (task.is(v1::Task::AWAIT_MAINTENANCE) &&
        !TriggersMaintenance(context.input, task))
      continue;
    if (task.start < calendar.start()) {
      context.violations.Add(Violation::OUTSIDE_WINDOW, task.nodes, task.name(),
                             " starts before ",
                             FormatTimestamp(calendar.start()));
      continue;
    }
    if (!calendar.is_restricted()) continue;
    const auto [start, end] = task.is(v1::Task::MAINTAIN)
                                  ? task.downtime
                                  : Interval{task.start, task.end};
    const auto [entry, inserted] = is_open.try_emplace({start, end});
    if (inserted) entry->second = IsOpenThroughout(calendar, start, end);
    if (entry->second) continue;
    context.violations.Add(Violation::OUTSIDE_WINDOW, task.nodes, task.name(),
                           " has an outage from ", FormatTimestamp(start),
                           " to ", FormatTimestamp(end),
                           ", not all of which is open time");
  }
}

void CheckDependencies(const CheckContext& context, const Task& task) {
  for (const std::string& id : task.source->after()) {
    const Task* dependency = context.plan.FindTask(id);
    if (dependency == nullptr) {
      context.violations.Add(Violation::MALFORMED, {}, task.name(),
                             " follows task ", id,
                             ", which the plan does not have");
    } else if (dependency->end > task.start) {
      context.violations.Add(Violation::WRONG_ORDER, {}, task.name(),
                             " starts before task ", id,
                             ", which it follows, has ended");
    }
  }
}

// Returns the canary's start time, or the infinite future if there is none.
absl::Time CheckCanary(const CheckContext& context) {
  const int max_nodes = context.policy.canary_nodes();
  Interval canary;
  if (max_nodes <= 0) return canary.start;
  // An outage that only upgrades is part of a wave too.
  auto tasks =
      context.plan.tasks | std::views::filter([](const Task& task) {
        return task.is(v1::Task::MAINTAIN) ||
               (task.is(v1::Task::UPGRADE) && task.outage_index != kNone &&
                task.start == task.downtime.start);
      });
  for (const Task& task : tasks)
    canary.start = std::min(canary.start, task.start);
  std::vector<NodeId> nodes;
  absl::flat_hash_set<NodeId> components;
  for (const Task& task : tasks) {
    if (task.start != canary.start) continue;
    canary.end = std::max(canary.end, task.downtime.end);
    nodes.append_range(task.nodes);
    for (const NodeId id : task.nodes) {
      components.insert(context.input.GetComponentId(id));
      // A pool that is upgraded in one outage is one unit.
      if (task.upgrade && task.upgrade->method() != v1::Upgrade::PER_NODE)
        break;
    }
  }
  if (std::ssize(nodes) > max_nodes && components.size() > 1) {
    context.violations.Add(Violation::WRONG_ORDER, nodes,
                           "the first wave is larger than the canary of ",
                           FormatCount(max_nodes, "node"));
  }
  for (const Task& task : tasks) {
    if (task.start == canary.start || task.start >= canary.end) continue;
    context.violations.Add(Violation::WRONG_ORDER, task.nodes, task.name(),
                           " starts before the canary ends");
  }
  return canary.start;
}

void CheckParallelPools(const CheckContext& context, absl::Time canary_start) {
  const v1::Policy& policy = context.policy;
  if (policy.strategy() != v1::PARALLEL && policy.pools().empty()) return;
  absl::flat_hash_map<std::string, absl::flat_hash_set<absl::Time>> starts;
  for (const Task& task : context.plan.tasks) {
    if (!task.is(v1::Task::MAINTAIN) || task.start == canary_start ||
        (task.source->when_idle() && context.workloads.has_awaited_pods()))
      continue;
    for (const NodeId node : task.nodes)
      starts[context.fleet.node(node).hardware.pool].insert(task.start);
  }
  for (const auto& [pool, times] : starts) {
    if (times.size() > 1 &&
        context.input.rules.GetStrategy(pool) == v1::PARALLEL) {
      context.violations.Add(Violation::WRONG_ORDER, {}, "pool ", pool,
                             " has strategy PARALLEL, but is planned in ",
                             times.size(), " waves");
    }
  }
}

}  // namespace

void CheckTimes(const CheckContext& context) {
  for (const Task& task : context.plan.tasks) {
    if (task.is(v1::Task::MAINTAIN)) CheckMaintainTask(context, task);
    if (task.is(v1::Task::AWAIT_MAINTENANCE)) CheckAwaitTask(context, task);
    CheckDependencies(context, task);
  }
  CheckWindows(context);
  CheckParallelPools(context, CheckCanary(context));
}

void CheckDeadlines(const CheckContext& context) {
  const absl::Time deadline = context.input.calendar.deadline();
  std::vector<NodeId> past_deadline, past_due_time;
  for (const Task& task : context.plan.tasks) {
    const bool triggers = TriggersMaintenance(context.input, task);
    for (const NodeId node : task.nodes) {
      if (context.plan.late.Contains(node)) continue;
      if (task.end > deadline) past_deadline.push_back(node);
      if (triggers && task.start > context.input.GetDueTime(node))
        past_due_time.push_back(node);
    }
  }
  context.violations.AddIfAny(Violation::DEADLINE_MISSED, past_deadline,
                              "tasks end after the deadline, ",
                              FormatTimestamp(deadline));
  context.violations.AddIfAny(
      Violation::DEADLINE_MISSED, past_due_time,
      "Google starts the maintenance before the plan does");
}

}  // namespace hostwave::verifier
