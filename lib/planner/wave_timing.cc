#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "base/times.h"
#include "planner/timeline.h"
#include "planner/unit.h"
#include "planner/waves.h"
#include "solver/packing.h"

namespace hostwave {
namespace {

// The moves that a wave waits for. Pods that request no accelerator are
// replaced quickly, within the margin.
struct MovePhase {
  Demand demand;
  absl::Duration time;
};

MovePhase ComputeMovePhase(const WaveInput& input, const std::vector<int>& wave,
                           const std::vector<Unit>& units) {
  MovePhase move_phase;
  absl::Duration grace;
  for (const int unit : wave) {
    for (const PodMove& move : units[unit].moves) {
      const PodClassification& pod = input.workloads.pod(move.pod);
      if (!pod.requests_accelerator && input.exemptions.IsMoved(move.pod))
        continue;
      grace = std::max(grace, pod.grace_period);
      Append(move_phase.demand, input.budgets.ComputeDemand(move.pod));
    }
  }
  NormalizeDemand(move_phase.demand);
  int round_count = 0;
  for (const auto [budget, pod_count] : move_phase.demand) {
    const int concurrency = std::max(1, input.allowances[budget]);
    round_count = std::max(round_count, DivideUp(pod_count, concurrency));
  }
  const v1::Durations& durations = input.policy.durations();
  move_phase.time = round_count * (grace + FromProto(durations.move()) +
                                   FromProto(durations.warm_up()));
  return move_phase;
}

}  // namespace

absl::Time BookWaves(const WaveInput& input, const Waves& waves,
                     absl::Time from, std::vector<Unit>& units,
                     Timeline& timeline) {
  for (const std::vector<int>& wave : waves) {
    if (wave.empty()) continue;
    Demand demand;
    absl::Duration duration;
    for (const int unit : wave) {
      Append(demand, units[unit].demand);
      duration = std::max(duration, units[unit].duration());
    }
    NormalizeDemand(demand);
    MovePhase move_phase = ComputeMovePhase(input, wave, units);
    // Moves precede the drain, and need an allowance of 1 in each of their
    // budgets.
    for (BudgetDemand& entry : move_phase.demand) {
      entry.amount = GetAmount(demand, entry.budget) == 0 ? 1 : 0;
    }
    demand = AddDemands(std::move(demand), move_phase.demand);
    duration += move_phase.time;
    const std::optional<absl::Time> start =
        timeline.FindEarliestStart(demand, from, duration);
    // Later waves may depend on this one's capacity, so they stay unscheduled
    // too.
    if (!start) break;
    from = *start + duration;
    timeline.Book(demand, *start, from);
    for (const int unit : wave) {
      units[unit].start = *start;
      units[unit].move_time = move_phase.time;
    }
  }
  return from;
}

void PostponeIdleUnits(const WaveInput& input, const Waves& waves,
                       Schedule& schedule) {
  if (!input.workloads.has_awaited_pods()) return;
  std::vector<Unit>& units = schedule.units;
  Timeline& timeline = schedule.timeline;
  // A stepped surge must still fit between the unit and the deadline.
  NodeSet upgraded_later;
  for (const PoolUpgrade& upgrade : schedule.upgrades) {
    if (upgrade.is_stepped) InsertNodes(upgraded_later, upgrade.nodes);
  }
  for (const std::vector<int>& wave : std::views::reverse(waves)) {
    absl::Time end = absl::InfinitePast();
    for (const int index : wave) end = std::max(end, units[index].end());
    for (const int index : std::views::reverse(wave)) {
      Unit& unit = units[index];
      // It must meet the deadline, and end its drain a margin before its due
      // time.
      const absl::Time last_start = std::min(
          input.calendar.deadline() - unit.duration(),
          unit.due - unit.grace - FromProto(input.policy.durations().margin()));
      if (!unit.when_idle || last_start == absl::InfiniteFuture() ||
          last_start <= unit.start ||
          ComputeMovePhase(input, {index}, units).time > absl::ZeroDuration() ||
          (input.calendar.deadline() != absl::InfiniteFuture() &&
           std::ranges::any_of(unit.nodes, [&](NodeId node) {
             return upgraded_later.Contains(node);
           }))) {
        continue;
      }
      // The booking of a wave with moves also covers those moves, so it is
      // kept.
      const bool rebook = unit.move_time == absl::ZeroDuration();
      if (rebook) timeline.Book(unit.demand, unit.start, end, -1);
      const std::optional<absl::Time> start = timeline.FindLatestStart(
          unit.demand, unit.start, last_start, unit.duration());
      if (!start) {
        if (rebook) timeline.Book(unit.demand, unit.start, end);
        continue;
      }
      unit.start = *start;
      unit.move_time = absl::ZeroDuration();
      timeline.Book(unit.demand, unit.start, unit.end());
    }
  }
}

}  // namespace hostwave
