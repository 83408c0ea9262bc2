#include <algorithm>
#include <climits>
#include <cstdint>
#include <ranges>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "absl/strings/str_cat.h"
#include "base/times.h"
#include "disruption/refusals.h"
#include "planner/stages.h"
#include "planner/upgrades.h"
#include "planner/wave_relocation.h"
#include "planner/waves.h"
#include "workload/gang_grouping.h"

namespace hostwave {
namespace {

// Fixed events are booked first, since they cannot be rescheduled.
void BookFixedUnits(const PlanningInput& input, Schedule& schedule,
                    Diagnostics& diagnostics) {
  std::vector<const Unit*> fixed_units;
  for (const Unit& unit : schedule.units) {
    if (unit.is_fixed && !diagnostics.IsBlocked(unit))
      fixed_units.push_back(&unit);
  }
  std::ranges::stable_sort(fixed_units, {}, &Unit::start);
  for (const Unit* unit : fixed_units) {
    Demand conflicting;
    for (const BudgetDemand& entry : unit->demand) {
      if (schedule.timeline.FindConflict({entry}, unit->start, unit->end())) {
        conflicting.push_back({entry.budget, INT_MAX});
      }
    }
    schedule.timeline.Book(unit->demand, unit->start, unit->end());
    auto excess = FindExcess(input.budgets, unit->demand);
    if (!excess) excess = FindExcess(input.budgets, conflicting);
    if (!excess) continue;
    v1::Refusal refusal = RefuseBudgetDemand(
        input.budgets, unit->nodes,
        {excess->budget, schedule.timeline.GetPeakUsage(excess->budget)},
        RelocationMode::kNever);
    refusal.set_message(absl::StrCat(
        "Google takes ", FormatNodes(input.fleet, unit->nodes), " at ",
        FormatTimestamp(unit->due), ", which cannot be moved and is more than ",
        refusal.budget(), " allows then"));
    diagnostics.BlockNodes(input, schedule.exemptions, unit->nodes,
                           std::move(refusal));
  }
}

// The indexes of the units to pack, the most urgent first. Ties go to larger
// units, and then alternate between pools so that no wave takes only one pool.
std::vector<int> SortByUrgency(const PlanningInput& input,
                               const std::vector<Unit>& units,
                               const Diagnostics& diagnostics) {
  std::vector<int> order;
  absl::node_hash_map<absl::string_view, int> pool_sizes;
  // Each unit's position in its pool, and the unit count of that pool.
  std::vector<std::pair<int64_t, const int*>> positions(units.size());
  for (int index = 0; index < std::ssize(units); ++index) {
    const Unit& unit = units[index];
    if (unit.is_fixed || diagnostics.IsBlocked(unit)) continue;
    order.push_back(index);
    int& size = pool_sizes[input.fleet.node(unit.nodes[0]).hardware.pool];
    positions[index] = {size++, &size};
  }
  std::vector<std::tuple<absl::Time, int64_t, int64_t, int>> keys;
  keys.reserve(order.size());
  for (const int index : order) {
    const Unit& unit = units[index];
    const auto [position, size] = positions[index];
    // The units of a split gang stay adjacent.
    const bool has_gang =
        !ListGangsOn(input.fleet, input.workloads, unit.nodes).empty();
    keys.emplace_back(unit.due, -std::ssize(unit.nodes),
                      has_gang ? -1 : (position << 20) / *size, index);
  }
  if (!std::ranges::is_sorted(keys)) std::ranges::sort(keys);
  return {std::from_range, keys | std::views::elements<3>};
}

// Removes the units of the canary wave from `order`, and returns them.
std::vector<int> ChooseCanaries(const PlanningInput& input, Schedule& schedule,
                                std::vector<int>& order) {
  std::vector<int> wave;
  const int max_nodes = input.policy.canary_nodes();
  if (max_nodes == 0 || order.empty()) return wave;
  // Among the most urgent units, prefers small ones with no job to await and no
  // pod to move.
  std::vector<int> candidates = order;
  std::ranges::stable_sort(candidates, {}, [&](int index) {
    const Unit& unit = schedule.units[index];
    return std::tuple(unit.maintained.empty(), unit.is_merged_for_upgrade,
                      unit.when_idle,
                      std::max<int64_t>(max_nodes, std::ssize(unit.nodes)),
                      !schedule.timeline.IsWithinAllowances(unit.demand));
  });
  Demand demand;
  int64_t nodes = 0;
  for (const int index : candidates) {
    Unit& unit = schedule.units[index];
    if (wave.empty() && !schedule.timeline.IsWithinAllowances(unit.demand)) {
      const auto moves = PlanUnitMoves(input, schedule.exemptions, unit.nodes,
                                       unit.demand, schedule.capacity);
      if (!moves) continue;
      schedule.exemptions.AddMoves(*moves);
      MeasureUnit(input, schedule.exemptions, unit);
    }
    Demand sum = AddDemands(demand, unit.demand);
    if (!wave.empty() &&
        (nodes + std::ssize(unit.nodes) > max_nodes || unit.when_idle))
      break;
    if (FindExcess(input.budgets, sum)) continue;
    demand = std::move(sum);
    nodes += std::ssize(unit.nodes);
    unit.is_canary = true;
    wave.push_back(index);
  }
  std::erase_if(order,
                [&](int index) { return schedule.units[index].is_canary; });
  return wave;
}

// The canaries are back up before any other wave begins.
void AddCanaryCapacity(const BudgetTracker& budgets, Schedule& schedule) {
  const PodSet& exempt_pods = schedule.exemptions.pods();
  for (const Unit& unit : schedule.units) {
    if (!unit.is_canary || !unit.is_scheduled() || !ProvidesCapacity(unit))
      continue;
    for (const NodeId id : unit.nodes)
      schedule.capacity.Set(id, ComputeFreeCapacity(budgets, id, exempt_pods));
  }
}

// Blocks the units that have no start, and erases all blocked units.
void BlockUnscheduledUnits(const PlanningInput& input, Schedule& schedule,
                           Diagnostics& diagnostics) {
  absl::btree_map<absl::Duration, std::vector<NodeId>> nodes_by_duration;
  std::erase_if(schedule.units, [&](const Unit& unit) {
    if (diagnostics.IsBlocked(unit)) return true;
    if (unit.is_scheduled()) return false;
    if (FindExcess(input.budgets, unit.demand)) {
      diagnostics.BlockNodes(
          input, schedule.exemptions, unit.nodes,
          RefuseDemand(input.budgets, unit.nodes, unit.demand));
    } else {
      nodes_by_duration[unit.duration()].append_range(unit.nodes);
    }
    return true;
  });
  for (const auto& [duration, nodes] : nodes_by_duration) {
    diagnostics.BlockNodes(input, schedule.exemptions, nodes,
                           RefuseDuration(input, nodes, duration));
  }
}

}  // namespace

v1::Refusal RefuseDuration(const PlanningInput& input,
                           absl::Span<const NodeId> nodes,
                           absl::Duration duration) {
  return CreateRefusal(
      input.fleet, nodes, v1::NO_WINDOW,
      absl::StrCat("the outage takes ", FormatShortDuration(duration),
                   ", and no window that long is free within a year"),
      absl::StrCat("open a window of at least ",
                   FormatShortDuration(duration)));
}

void ReserveForSplitJobs(const PlanningInput& input, UnitSet& unit_set,
                         BudgetTracker& budgets, Diagnostics& diagnostics) {
  const PodExemptions& exemptions = unit_set.exemptions;
  for (const auto& [gang_id, units] :
       ListMultiUnitGangs(input, unit_set.units)) {
    const Gang& gang = input.workloads.gang(gang_id);
    const auto is_stopped_member = [&](PodId pod) {
      return input.workloads.pod(pod).gang == gang_id &&
             !exemptions.Contains(pod) && !input.fleet.pod(pod).terminating;
    };
    const auto member = std::ranges::find_if(gang.pods, is_stopped_member);
    if (gang.serving || member == gang.pods.end()) continue;
    const Demand demand = budgets.ComputeDemand(*member);
    if (demand.empty()) continue;
    const bool is_over_budget = FindExcess(budgets, demand).has_value();
    for (const int index : units) {
      Unit& unit = unit_set.units[index];
      if (is_over_budget) {
        if (diagnostics.IsBlocked(unit)) continue;
        diagnostics.BlockNodes(input, exemptions, unit.nodes,
                               RefuseDemand(budgets, unit.nodes, demand));
      } else if (std::ranges::any_of(input.PodsOn(unit.nodes),
                                     is_stopped_member)) {
        for (const auto [id, amount] : demand)
          unit.demand.push_back({id, -amount});
        NormalizeDemand(unit.demand);
      }
    }
    if (is_over_budget) continue;
    for (const auto [id, amount] : demand) budgets.Reserve(id, amount);
  }
}

Schedule MakeSchedule(const PlanningInput& input, UnitSet unit_set,
                      Diagnostics& diagnostics) {
  const Calendar& calendar = input.calendar;
  Schedule schedule = {std::move(unit_set), Timeline(input.budgets, calendar)};
  std::vector<Unit>& units = schedule.units;
  Timeline& timeline = schedule.timeline;
  const WaveInput wave_input = {input, units, schedule.exemptions,
                                schedule.capacity, timeline};
  BookFixedUnits(input, schedule, diagnostics);

  std::vector<int> order = SortByUrgency(input, units, diagnostics);
  absl::flat_hash_map<absl::Duration, std::optional<absl::Time>> first_fits;
  std::erase_if(order, [&](int index) {
    const absl::Duration duration = units[index].duration();
    const auto [cached, added] = first_fits.try_emplace(duration);
    if (added)
      cached->second = calendar.FindNextFit(calendar.start(), duration);
    return !cached->second.has_value();
  });
  const std::vector<int> canaries = ChooseCanaries(input, schedule, order);
  const absl::Time from =
      BookWaves(wave_input, {canaries}, calendar.start(), units, timeline);
  std::vector<int> oversized;
  std::erase_if(order, [&](int unit) {
    const bool is_oversized = !timeline.IsWithinAllowances(units[unit].demand);
    if (is_oversized) oversized.push_back(unit);
    return is_oversized;
  });

  const PackingInput packing_input = {wave_input, from};
  if (packing_input.summary.has_feasible_move)
    AddCanaryCapacity(input.budgets, schedule);
  const Waves waves = BookBestWaves(packing_input, order, oversized, schedule);
  SetLowerBound(packing_input, diagnostics, schedule);
  PostponeIdleUnits(wave_input, waves, schedule);
  BlockUnscheduledUnits(input, schedule, diagnostics);
  ScheduleSteppedSurges(input, schedule, diagnostics);
  BookDisplacedPods(input, schedule);
  return schedule;
}

}  // namespace hostwave
