#ifndef HOSTWAVE_LIB_SOLVER_PACKING_H_
#define HOSTWAVE_LIB_SOLVER_PACKING_H_

#include <climits>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/demand.h"

namespace hostwave {

// Division that rounds up. Returns 0 if `divisor` is 0.
inline int DivideUp(int64_t dividend, int64_t divisor) {
  return divisor == 0 ? 0
                      : static_cast<int>((dividend + divisor - 1) / divisor);
}

// Sparse vector bin packing: assign each item to a wave so that no wave exceeds
// the allowance of a budget. The result depends only on the problem, since the
// search is limited by an operation count and not by time.
struct PackingProblem {
  struct Item {
    Demand demand;  // Fits the allowances by itself.
    int last_wave = INT_MAX;
  };
  // Demand that a wave has before any item is packed.
  struct Preload {
    int wave;
    BudgetDemand demand;
  };

  std::vector<int> allowances;  // By budget.
  std::vector<Item> items;      // The most urgent first.
  std::vector<Preload> preloads;
};

// Returns the wave of each item, from 0. An item is past its `last_wave` only
// if no packing was found that respects them all.
std::vector<int> SolvePacking(PackingProblem problem);

// Searches for a packing into `wave_count` waves that respects every
// `last_wave`.
std::optional<std::vector<int>> SearchPacking(const PackingProblem& problem,
                                              int wave_count);

// `waves` is the wave of each item. A late item is past its `last_wave`.
int CountWaves(const std::vector<int>& waves);
int CountLateItems(const PackingProblem& problem,
                   const std::vector<int>& waves);

// For each budget, the minimum wave count that it alone permits.
std::vector<int> ComputeMinWaveCounts(const PackingProblem& problem);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_SOLVER_PACKING_H_
