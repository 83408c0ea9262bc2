#ifndef HOSTWAVE_LIB_SOLVER_RELOCATION_SEARCH_H_
#define HOSTWAVE_LIB_SOLVER_RELOCATION_SEARCH_H_

#include <array>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/demand.h"

namespace hostwave {

// An accelerator count, rounded down to a multiple of 1, 2, 4 and 8. Pods fit
// on a set of nodes only if none of their four sums exceeds that of the free
// accelerators.
using Blocks = std::array<int64_t, 4>;

// For the request of one pod, or the free accelerators of one node.
inline Blocks ToBlocks(int accelerators) {
  return {accelerators, accelerators & ~1, accelerators & ~3,
          accelerators & ~7};
}

inline void AddBlocks(Blocks& sum, const Blocks& addend, int64_t factor = 1) {
  for (size_t size = 0; size < sum.size(); ++size)
    sum[size] += factor * addend[size];
}

// A packing in which a wave may exceed a budget, if the excess pods fit into
// the capacity of the items in earlier waves.
struct RelocationProblem {
  static constexpr int kUnmovable = 0;

  struct Budget {
    int allowance;  // At least 1.
    int pod_size;   // Or kUnmovable.
  };
  struct Item {
    Demand demand;
    Blocks capacity = {};
    // Both are clamped to the last wave that the item can have.
    int first_wave = 0;
    int last_wave = INT_MAX;
    int64_t gain = 0;  // Higher values prefer the first wave.
    int rank = 0;      // Among equal items, a lower rank goes earlier.
  };

  std::vector<Budget> budgets;
  std::vector<Item> items;
  Blocks initial_capacity = {};  // Available to every wave.
};

// The cost of a search step grows with the wave count.
inline constexpr int kMaxRelocationWaves = 16;

// The pods of a wave that fit on no node.
struct Shortage {
  int wave;
  std::vector<int> pod_sizes;  // Each is at least 1.
};

// Takes the wave of each item, from 0. Returns nullopt to accept that solution.
using ShortageFinder =
    absl::FunctionRef<std::optional<Shortage>(const std::vector<int>&)>;

// A greedy initial solution and a local search. It knows only sums of capacity,
// so `find_shortage` must check each solution against real nodes. Returns false
// if none is accepted within a limit on search steps. The search is
// deterministic.
bool SearchRelocations(const RelocationProblem& problem, int wave_count,
                       ShortageFinder find_shortage);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_SOLVER_RELOCATION_SEARCH_H_
