#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "base/times.h"
#include "hostwave/plan.h"
#include "hostwave/select.h"
#include "planner/stages.h"
#include "planner/unit.h"
#include "workload/gang_grouping.h"
#include "workload/hardware_units.h"

namespace hostwave {
namespace {

// The id contains the first node's name, so that it is stable across revisions.
std::string MakeMaintenanceId(const Fleet& fleet, const Unit& unit) {
  return absl::StrCat("maintain/", fleet.node(unit.maintained[0]).name);
}

void SetInterval(auto& message, absl::Time start, absl::Time end) {
  *message.mutable_start() = ToProto(start);
  *message.mutable_end() = ToProto(end);
}

void SortTasksByStart(v1::Plan& plan) {
  absl::btree_map<absl::Time, std::vector<v1::Task*>> by_start;
  for (v1::Task& task : *plan.mutable_tasks())
    by_start[FromProto(task.start())].push_back(&task);
  auto output = plan.mutable_tasks()->pointer_begin();
  for (const auto& [start, tasks] : by_start)
    output = std::copy(tasks.begin(), tasks.end(), output);
}

class TaskWriter {
 public:
  TaskWriter(const WriterInput& input, v1::Plan& plan)
      : input_(input), plan_(plan) {}

  void Write() {
    // By start, and then by due time.
    absl::btree_map<std::pair<absl::Time, absl::Time>, std::vector<const Unit*>>
        order;
    absl::btree_map<absl::Time, std::vector<const Unit*>> waves;
    for (const Unit& unit : schedule_.units) {
      order[{unit.start, unit.due}].push_back(&unit);
      if (!unit.maintained.empty()) waves[unit.start].push_back(&unit);
      if (!unit.is_canary) continue;
      canary_ids_.push_back(
          unit.maintained.empty()
              ? MakeUpgradeId(schedule_.upgrades[unit.upgrades[0]], &unit)
              : MakeMaintenanceId(fleet_, unit));
    }
    plan_.mutable_tasks()->Reserve(static_cast<int>(schedule_.units.size()));
    for (const auto& [times, units] : order) {
      for (const Unit* unit : units) AddOutage(*unit);
    }
    if (!schedule_.upgrades.empty()) {
      AddSteppedSurges();
      SortTasksByStart(plan_);
      std::ranges::sort(*plan_.mutable_upgrades(), {}, &v1::Upgrade::pool);
    }
    for (const auto& [start, units] : waves) AddWave(start, units);
  }

 private:
  void SetGangs(absl::Span<const NodeId> nodes, v1::Task& task) {
    const Workloads& workloads = input_.workloads;
    task.clear_gangs();
    for (const GangId gang : ListGangsOn(fleet_, workloads, nodes)) {
      if (!workloads.gang(gang).serving)
        task.add_gangs(workloads.gang(gang).name);
    }
  }

  // `unit` is null for a stepped surge.
  std::string MakeUpgradeId(const PoolUpgrade& upgrade, const Unit* unit) {
    std::string id = absl::StrCat("upgrade/", upgrade.settings.pool());
    if (!upgrade.is_per_node()) return id;
    const NodeId first = ListNodesToUpgrade(input_, upgrade, unit->nodes)[0];
    return absl::StrCat(id, "/", fleet_.node(first).name);
  }

  v1::Task& AddTask(std::string id, v1::Task::Kind kind,
                    absl::Span<const NodeId> nodes, absl::Time start,
                    absl::Time end) {
    v1::Task& task = *plan_.add_tasks();
    task.set_id(std::move(id));
    task.set_kind(kind);
    for (const NodeId node : nodes) task.add_nodes(fleet_.node(node).name);
    SetInterval(task, start, end);
    if (!plan_.has_end() || end > FromProto(plan_.end())) {
      *plan_.mutable_end() = task.end();
    }
    task.set_pool(fleet_.node(nodes[0]).hardware.pool);
    SetGangs(nodes, task);
    return task;
  }

  // `unit` is null for a stepped surge.
  v1::Task& AddUpgrade(const PoolUpgrade& upgrade, const Unit* unit,
                       absl::Time start, absl::Time end) {
    const std::string& pool = upgrade.settings.pool();
    std::string id = MakeUpgradeId(upgrade, unit);
    const std::vector<NodeId> nodes =
        upgrade.is_per_node() ? ListNodesToUpgrade(input_, upgrade, unit->nodes)
                              : upgrade.nodes;
    if (!upgrade.is_per_node() ||
        !std::ranges::contains(plan_.upgrades(), pool, &v1::Upgrade::pool)) {
      (*plan_.add_upgrades() = upgrade.settings).set_task(id);
    }
    return AddTask(std::move(id), v1::Task::UPGRADE, nodes, start, end);
  }

  // Makes `task` wait for the earlier units that use a budget in which `unit`
  // strands pods.
  void AddStrandingDependencies(const Unit& unit, v1::Task& task) const {
    if (unit.stranded_demand.empty() || unit.is_fixed) return;
    for (const Unit& other : schedule_.units) {
      const auto uses_budget = [&](const BudgetDemand& entry) {
        return GetAmount(other.demand, entry.budget) > 0;
      };
      if (other.end() <= unit.start && !other.maintained.empty() &&
          !other.is_canary &&
          std::ranges::any_of(unit.stranded_demand, uses_budget))
        task.add_after(MakeMaintenanceId(fleet_, other));
    }
  }

  void AddOutage(const Unit& unit) {
    const int first = plan_.tasks_size();
    absl::Time next = unit.start;
    if (!unit.maintained.empty()) {
      next += unit.move_time + unit.maintenance_time;
      v1::Task& task = AddTask(
          MakeMaintenanceId(fleet_, unit),
          unit.is_fixed ? v1::Task::AWAIT_MAINTENANCE : v1::Task::MAINTAIN,
          unit.maintained, unit.start, next);
      if (unit.due != absl::InfiniteFuture())
        *task.mutable_due() = ToProto(unit.due);
      for (const NodeId id : unit.maintained) {
        if (input_.policy.assume_pending() && !fleet_.node(id).maintenance) {
          task.add_assumed_nodes(fleet_.node(id).name);
        }
      }
    }
    for (const int index : unit.upgrades) {
      const PoolUpgrade& upgrade = schedule_.upgrades[index];
      v1::Task& task =
          AddUpgrade(upgrade, &unit, next,
                     unit.end() - (unit.upgrade_time - upgrade.duration));
      if (!unit.maintained.empty())
        task.add_after(MakeMaintenanceId(fleet_, unit));
    }
    // The first task of an outage describes the drain of the entire unit.
    v1::Task& first_task = *plan_.mutable_tasks(first);
    for (const PodMove& move : unit.moves)
      *first_task.add_moves() = ToProto(fleet_, move);
    first_task.set_when_idle(unit.when_idle);
    if (unit.when_idle) {
      for (const PodId pod :
           schedule_.exemptions.ListAwaited(input_, unit.nodes))
        first_task.add_waits_for(QualifyName(fleet_.pod(pod)));
    }
    if (!unit.is_canary && !unit.is_fixed)
      first_task.mutable_after()->Add(canary_ids_.begin(), canary_ids_.end());
    AddStrandingDependencies(unit, first_task);
    for (int task = first; task < plan_.tasks_size(); ++task) {
      plan_.mutable_tasks(task)->set_outage(first_task.id());
    }
  }

  void AddSteppedSurges() {
    std::vector<const Unit*> unit_of(fleet_.node_id_limit());
    for (const Unit& unit : schedule_.units) {
      for (const NodeId node : unit.maintained) unit_of[node] = &unit;
    }
    for (const PoolUpgrade& upgrade : schedule_.upgrades) {
      if (!upgrade.is_planned_surge()) continue;
      absl::btree_set<std::string> after(canary_ids_.begin(),
                                         canary_ids_.end());
      for (const NodeId node : upgrade.nodes) {
        if (unit_of[node] == nullptr) continue;
        after.insert(after.end(), MakeMaintenanceId(fleet_, *unit_of[node]));
      }
      v1::Task& task =
          AddUpgrade(upgrade, nullptr, upgrade.start, upgrade.end());
      task.mutable_after()->Add(after.begin(), after.end());
      SetGangs(ListNodesToUpgrade(input_, upgrade, upgrade.nodes), task);
      for (const PodMove& move : upgrade.moves)
        *task.add_moves() = ToProto(fleet_, move);
    }
  }

  void AddWave(absl::Time start, const std::vector<const Unit*>& units) {
    absl::Time end = absl::InfinitePast();
    std::vector<NodeId> nodes;
    for (const Unit* unit : units) {
      end = std::max(end, unit->end() - unit->upgrade_time);
      nodes.append_range(unit->maintained);
    }
    SortByName(fleet_, nodes);
    v1::Wave& wave = *plan_.add_waves();
    SetInterval(wave, start, end);
    absl::btree_map<absl::string_view, int> pool_sizes;
    for (const NodeId id : nodes) {
      wave.add_nodes(fleet_.node(id).name);
      ++pool_sizes[fleet_.node(id).hardware.pool];
    }
    for (const auto& [pool, size] : pool_sizes) {
      v1::PoolCount& count = *wave.add_pools();
      count.set_pool(std::string(pool));
      count.set_nodes(size);
    }
  }

  const WriterInput& input_;
  const Schedule& schedule_ = input_.schedule;
  const Fleet& fleet_ = input_.fleet;
  v1::Plan& plan_;
  std::vector<std::string> canary_ids_;
};

}  // namespace

v1::Plan WriteTasks(const WriterInput& input) {
  const Diagnostics& diagnostics = input.diagnostics;
  v1::Plan plan;
  plan.set_format_version(kPlanFormatVersion);
  *plan.mutable_request() = input.resolved.request;
  *plan.mutable_blocked() = diagnostics.blocked;
  *plan.mutable_left_out() = diagnostics.left_out;
  if (input.selected.empty())
    AddNote(plan, WhyEmpty(input.fleet, input.resolved.request.selection(),
                           input.resolved.now));
  for (const std::string& text : diagnostics.notes) AddNote(plan, text);
  for (auto [why, nodes] : diagnostics.added_nodes) {
    SortByName(input.fleet, nodes);
    v1::Addition& addition = *plan.add_added();
    addition.set_why(why);
    for (const NodeId id : nodes) addition.add_nodes(input.fleet.node(id).name);
  }
  plan.set_lower_bound_waves(input.schedule.min_wave_count);
  plan.set_limiting_budget(input.schedule.limiting_budget);
  TaskWriter(input, plan).Write();

  const absl::Time start = plan.tasks().empty()
                               ? input.calendar.start()
                               : FromProto(plan.tasks(0).start());
  const absl::Time end = plan.has_end() ? FromProto(plan.end()) : start;
  SetInterval(plan, start, end);
  if (!input.calendar.is_restricted()) return plan;
  for (const auto& interval : input.calendar.ListOpenIntervals(start, end))
    SetInterval(*plan.add_open_intervals(), interval.start, interval.end);
  return plan;
}

}  // namespace hostwave
