#ifndef HOSTWAVE_LIB_PLANNER_WAVES_H_
#define HOSTWAVE_LIB_PLANNER_WAVES_H_

#include <algorithm>
#include <climits>
#include <cstdint>
#include <ranges>
#include <vector>

#include "planner/planning_input.h"
#include "planner/stages.h"
#include "planner/timeline.h"
#include "planner/unit.h"
#include "solver/relocation_search.h"

namespace hostwave {

// The indexes of the units of each wave.
using Waves = std::vector<std::vector<int>>;

// The read-only input of the algorithms that assign units to waves.
struct WaveInput : PlanningInput {
  const std::vector<Unit>& units;
  const PodExemptions& exemptions;
  const CapacityIndex& capacity;
  // With the fixed events and the canaries booked.
  const Timeline& timeline;
  const std::vector<int>& allowances = timeline.allowances();
};

// The start times of consecutive waves of equal `duration` in `calendar`: at
// most `max_count`, from `from` to `until`.
std::vector<absl::Time> ListWaveStarts(const Calendar& calendar,
                                       absl::Time from, absl::Duration duration,
                                       absl::Time until, size_t max_count);

// The last wave that starts by `time`, or else the first.
int FindLastWave(const std::vector<absl::Time>& starts, absl::Time time);

// Starts each wave as soon after the previous one as the calendar and
// `timeline` allow, and books it. A unit for which no time is found stays
// unscheduled. Returns the end of the last wave.
absl::Time BookWaves(const WaveInput& input, const Waves& waves,
                     absl::Time from, std::vector<Unit>& units,
                     Timeline& timeline);

// Postpones each `when_idle` unit to its latest safe start.
void PostponeIdleUnits(const WaveInput& input, const Waves& waves,
                       Schedule& schedule);

// The free accelerators of a set of nodes.
struct CapacitySummary {
  void Add(const CapacitySummary& other) {
    AddBlocks(blocks, other.blocks);
    max_per_node = std::max(max_per_node, other.max_per_node);
    has_node |= other.has_node;
  }
  // An upper bound of how many pods with `size` accelerators fit.
  int GetMaxPodCount(int size) const {
    if (size == 0) return has_node ? INT_MAX : 0;
    if (max_per_node < size) return 0;
    return static_cast<int>(std::min<int64_t>(total() / size, INT_MAX));
  }
  int64_t total() const { return blocks[0]; }

  Blocks blocks = {};
  int max_per_node = 0;
  bool has_node = false;
};

// Which pods of the units could move, and the free capacity for them.
struct RelocationSummary {
  // Costs are fixed-point accelerator counts, so that their sums are exact.
  static constexpr int64_t kCostScale = 1 << 14;

  struct MovablePods {
    int count = 0;
    int min_size = 0;  // In accelerators.
    // The minimum capacity that it takes to move one pod of the budget.
    int64_t cost = 0;
  };

  std::vector<MovablePods> movable_pods;       // By budget.
  std::vector<CapacitySummary> unit_capacity;  // By unit.
  CapacitySummary other_capacity;              // Of the nodes in no unit.
  bool has_feasible_move = false;
};

RelocationSummary SummarizeRelocations(const WaveInput& input);

// The input of the packing of the waves that follow the canaries.
struct PackingInput : WaveInput {
  absl::Time from;  // The earliest start of a wave.
  RelocationSummary summary = SummarizeRelocations(*this);
  // The demand of each unit before the packing adds moves.
  std::vector<Demand> initial_demands{
      std::from_range, units | std::views::transform(&Unit::demand)};
};

// Packs the units in `order` into the fewest waves that meet their deadlines.
Waves PackUnits(const PackingInput& input, const std::vector<int>& order);

// Packs the units in `order`, with pod moves if those give a better plan, and
// books them in `schedule`, to which `input` refers. The `oversized` units fit
// a wave only with moves.
Waves BookBestWaves(const PackingInput& input, const std::vector<int>& order,
                    const std::vector<int>& oversized, Schedule& schedule);

// Lower bounds of the wave count, computed before any wave is chosen.
struct WaveBounds {
  int with_moves;
  int without_moves;
  // By unit: the value of its capacity in the first wave minus the price of its
  // demand, or 0. All are 0 if moves cannot lower the bound.
  std::vector<int64_t> first_wave_gains;
};

WaveBounds ComputeWaveBounds(const PackingInput& input,
                             const std::vector<int>& units);

// Sets `min_wave_count` and `limiting_budget` from the scheduled units.
void SetLowerBound(const PackingInput& input, const Diagnostics& diagnostics,
                   Schedule& schedule);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_PLANNER_WAVES_H_
