#ifndef HOSTWAVE_LIB_PLANNER_WAVE_RELOCATION_H_
#define HOSTWAVE_LIB_PLANNER_WAVE_RELOCATION_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "planner/unit.h"
#include "planner/waves.h"
#include "solver/relocation_search.h"

// AdvanceUnits and RelocationPacker simulate the waves in order, and find a
// destination node for each moved pod. Each finished unit adds its free
// capacity. They set the moves and the remaining demand of `units`, a copy of
// the input's.

namespace hostwave {

// A `when_idle` unit may be postponed until after the waves that would use its
// capacity.
inline bool ProvidesCapacity(const Unit& unit) { return !unit.when_idle; }

// Moves units to earlier waves, and adds the `oversized` ones, wherever pod
// moves let them fit. Omits those that never fit. No unit goes later than in
// `waves`, and parallel units keep their wave.
Waves AdvanceUnits(const WaveInput& input, const Waves& waves,
                   const std::vector<int>& oversized, std::vector<Unit>& units);

// The part of the unit's demand that no move can remove.
Demand ComputeUnmovableDemand(const WaveInput& input, const Unit& unit);

// Packs units with pod moves taken into account, so that units with free
// capacity go early, and each wave uses up its budgets before it uses capacity.
class RelocationPacker {
 public:
  // `order` has the units, the most urgent first. Each must fit a wave with
  // moves. Parallel units go in the first wave, and move no pod. `input` must
  // outlive it.
  RelocationPacker(const PackingInput& input, const std::vector<int>& order,
                   const std::vector<int64_t>& first_wave_gains);

  // Searches for a packing into `count` waves, at most kMaxRelocationWaves.
  std::optional<Waves> Pack(int count, std::vector<Unit>& units) const;

 private:
  void AddBudgets();

  const PackingInput& input_;
  std::vector<int> units_;
  std::vector<Demand> unmovable_;  // Indexed by unit.
  RelocationProblem problem_;      // An item for each of `units_`.
};

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_PLANNER_WAVE_RELOCATION_H_
