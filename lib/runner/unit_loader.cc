#include "runner/unit_loader.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/times.h"
#include "budget/worst_case.h"
#include "disruption/node_rules.h"
#include "runner/records.h"

namespace hostwave::run {
namespace {

using Tasks = std::vector<const v1::Task*>;
using UpgradesByPool = absl::flat_hash_map<std::string, const v1::Upgrade*>;

const std::string& GetUnitName(const v1::Task& task) {
  return task.outage().empty() ? task.id() : task.outage();
}

const std::string& GetPool(const v1::UpgradeProgress& state) {
  return state.upgrade().pool();
}

v1::Unit MakeRecord(const std::string& name, int revision, const Tasks& tasks) {
  v1::Unit record;
  record.set_id(revision == 0 ? name : absl::StrCat(name, ".r", revision));
  record.set_pool(tasks[0]->pool());
  std::map<std::string, bool> nodes;
  for (const v1::Task* task : tasks) {
    for (const std::string& node : task->nodes())
      nodes[node] |= task->kind() != v1::Task::UPGRADE;
  }
  for (const auto& [node_name, needs_maintenance] : nodes) {
    v1::NodeProgress& node = *record.add_nodes();
    node.set_name(node_name);
    node.set_maintain(needs_maintenance);
  }
  return record;
}

absl::Status AddPlannedUnit(const Tasks& tasks, const UpgradesByPool& upgrades,
                            int revision, UnitStore& units) {
  v1::Unit record = MakeRecord(GetUnitName(*tasks[0]), revision, tasks);
  UnitSchedule schedule;
  absl::Time start = absl::InfiniteFuture();
  absl::Time end = absl::InfinitePast();
  for (const v1::Task* task : tasks) {
    record.add_tasks(task->id());
    start = std::min(start, FromProto(task->start()));
    end = std::max(end, FromProto(task->end()));
    schedule.when_idle |= task->when_idle();
    schedule.waits_for_pods |= !task->waits_for().empty();
    if (task->kind() == v1::Task::AWAIT_MAINTENANCE) {
      schedule.awaits_maintenance = true;
      schedule.lead_time =
          std::max(schedule.lead_time,
                   FromProto(task->due()) - FromProto(task->start()));
    } else if (task->kind() == v1::Task::UPGRADE) {
      const auto upgrade = upgrades.find(task->pool());
      if (upgrade == upgrades.end()) {
        return Invalid("plan: task ", task->id(), " upgrades pool ",
                       task->pool(), ", which `upgrades` does not list");
      }
      record.set_in_service(task->outage().empty());
      if (record.in_service() &&
          upgrade->second->method() != v1::Upgrade::SURGE) {
        return Invalid("plan: task ", task->id(),
                       " would replace the nodes of pool ", task->pool(),
                       " without draining it");
      }
      *record.add_upgrades()->mutable_upgrade() = *upgrade->second;
    } else if (task->kind() != v1::Task::MAINTAIN) {
      return Invalid("plan: task ", task->id(), " has no kind");
    }
  }
  *record.mutable_planned_start() = ToProto(start);
  *record.mutable_planned_end() = ToProto(end);
  schedule.duration = end - start;
  units.Add(std::move(record)).schedule = std::move(schedule);
  return absl::OkStatus();
}

// Adds the stepped surge that upgrades any nodes that the per-node upgrades of
// a pool have left. Normally there are none.
void AddFallbackUnit(const v1::Plan& plan, const v1::Upgrade& upgrade,
                     int revision, UnitStore& units) {
  Tasks tasks;
  absl::Time end = absl::InfinitePast();
  for (const v1::Task& task : plan.tasks()) {
    if (task.kind() != v1::Task::UPGRADE || task.pool() != upgrade.pool())
      continue;
    tasks.push_back(&task);
    end = std::max(end, FromProto(task.end()));
  }
  if (tasks.empty()) return;
  UnitSchedule schedule = {.duration =
                               ComputeRoundDuration(plan.request().policy())};
  for (const UnitState& unit : units) {
    if (std::ranges::contains(unit.record().upgrades(), upgrade.pool(),
                              GetPool))
      schedule.predecessors.push_back(unit.index);
  }
  v1::Unit record = MakeRecord("upgrade/" + upgrade.pool(), revision, tasks);
  record.set_in_service(true);
  *record.mutable_planned_start() = *record.mutable_planned_end() =
      ToProto(end);
  v1::Upgrade& surge = *record.add_upgrades()->mutable_upgrade() = upgrade;
  surge.set_method(v1::Upgrade::SURGE);
  units.Add(std::move(record)).schedule = std::move(schedule);
}

absl::StatusOr<UnitStore> ReadPlan(const v1::Plan& plan, int revision) {
  UpgradesByPool upgrades;
  for (const v1::Upgrade& upgrade : plan.upgrades())
    upgrades[upgrade.pool()] = &upgrade;
  std::vector<Tasks> groups;
  absl::flat_hash_map<std::string, int> by_name, by_task;
  for (const v1::Task& task : plan.tasks()) {
    const auto [entry, is_new] =
        by_name.try_emplace(GetUnitName(task), groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(&task);
    if (!by_task.try_emplace(task.id(), entry->second).second)
      return Invalid("plan: two tasks have the id \"", task.id(), "\"");
  }
  UnitStore units;
  for (const Tasks& tasks : groups) {
    HOSTWAVE_RETURN_IF_ERROR(AddPlannedUnit(tasks, upgrades, revision, units));
    UnitState& unit = units[units.size() - 1];
    for (const v1::Task* task : tasks) {
      for (const std::string& predecessor : task->after()) {
        const auto entry = by_task.find(predecessor);
        if (entry == by_task.end()) {
          return Invalid("plan: task ", task->id(), " comes after \"",
                         predecessor, "\", which is no task");
        }
        if (entry->second != unit.index)
          unit.schedule.predecessors.push_back(entry->second);
      }
    }
  }
  for (const v1::Upgrade& upgrade : plan.upgrades()) {
    if (upgrade.method() == v1::Upgrade::PER_NODE)
      AddFallbackUnit(plan, upgrade, revision, units);
  }
  for (const UnitState& unit : units) {
    for (int index : unit.schedule.predecessors)
      units[index].schedule.dependents.push_back(unit.index);
  }
  return units;
}

// Merges `stored`, from an earlier process, into the planned `record`.
void RestoreRecord(v1::Unit stored, v1::Unit& record) {
  if (stored.phase() != v1::Unit::DONE ||
      stored.outcome() != v1::Unit::ABORTED) {
    record = std::move(stored);
    return;
  }
  // An aborted unit restarts. If it was split, it keeps only its own part.
  record.set_attempt(stored.attempt() + 1);
  const std::vector<std::string> names = ListNodeNames(stored);
  EraseIf(*record.mutable_nodes(), [&](const v1::NodeProgress& node) {
    return !std::ranges::binary_search(names, node.name());
  });
  EraseIf(*record.mutable_upgrades(), [&](const v1::UpgradeProgress& state) {
    return !std::ranges::contains(stored.upgrades(), GetPool(state), GetPool);
  });
  for (auto [state, stored_state] :
       std::views::zip(*record.mutable_upgrades(), stored.upgrades())) {
    // The pool's deletion may have been requested, so that upgrade continues.
    if (stored_state.step() == v1::UpgradeProgress::DELETE) {
      state = stored_state;
    } else {
      state.set_attempt(stored_state.attempt() + 1);
    }
  }
}

void MigrateFromVersion1(v1::Progress& progress) {
  // Version 1 stored this error for a surge that was to be admitted again.
  constexpr char kRequeueError[] = "the budgets no longer allow its surge";
  for (v1::Unit& record : *progress.mutable_units()) {
    for (v1::UpgradeProgress& state : *record.mutable_upgrades()) {
      if (!state.error().empty() && state.error() != kRequeueError)
        state.mutable_failure()->set_message(state.error());
      state.clear_error();
      if (!IsChangingPool(state)) continue;
      state.mutable_round()->set_width(GetSurgeWidth(state.upgrade()));
      // The step was stored just before its request was sent.
      if (state.step() == v1::UpgradeProgress::UPGRADE)
        *state.mutable_request_time() = progress.updated();
    }
  }
}

void MergeStoredUnits(v1::Progress& progress, UnitStore& units) {
  // The runner's first step writes every unit that is not done.
  const auto mutate = [&](UnitState& unit) -> v1::Unit& {
    return units.Mutate(unit, Persist::kWithNextWrite);
  };
  absl::flat_hash_map<std::string, int> by_id;
  for (const UnitState& unit : units) by_id.emplace(unit.id(), by_id.size());
  // Parts of split units come first, while their sources are still as planned.
  for (const v1::Unit& stored : progress.units()) {
    const auto source = by_id.find(stored.part_of());
    if (source == by_id.end()) continue;
    UnitState& part = units.AddCopy(units[source->second]);
    mutate(part).set_id(stored.id());
    mutate(part).set_part_of(stored.part_of());
    by_id.emplace(stored.id(), part.index);
  }
  for (v1::Unit& stored : *progress.mutable_units()) {
    if (const auto entry = by_id.find(stored.id()); entry != by_id.end()) {
      RestoreRecord(std::move(stored), mutate(units[entry->second]));
      continue;
    }
    // A unit of an earlier plan continues only if it is held.
    UnitState& unit = units.Add(std::move(stored));
    unit.is_inherited = true;
    if (!unit.is_held() && !unit.is_done())
      mutate(unit).set_outcome(v1::Unit::SUPERSEDED);
  }
  progress.clear_units();
  for (UnitState& unit : units) {
    if (!unit.is_failed()) continue;
    mutate(unit).clear_outcome();
    mutate(unit).clear_message();
  }
}

}  // namespace

absl::StatusOr<UnitStore> LoadUnits(const v1::Plan& plan,
                                    v1::Progress& progress) {
  CompactProgress(progress);
  if (progress.format_version() == 1) MigrateFromVersion1(progress);
  const std::string digest = ComputePlanDigest(plan);
  if (!progress.plan_digest().empty() && progress.plan_digest() != digest)
    progress.set_revision(progress.revision() + 1);
  progress.set_plan_digest(digest);
  if (progress.run().empty()) progress.set_run(absl::StrCat("run-", digest));

  HOSTWAVE_ASSIGN_OR_RETURN(UnitStore units,
                            ReadPlan(plan, progress.revision()));
  MergeStoredUnits(progress, units);
  for (UnitState& unit : units) {
    if (unit.is_done()) continue;
    for (const v1::NodeProgress& node : unit.record().nodes())
      units.IndexNode(node.name(), unit);
  }
  return units;
}

}  // namespace hostwave::run
