#ifndef HOSTWAVE_LIB_BASE_DEMAND_H_
#define HOSTWAVE_LIB_BASE_DEMAND_H_

#include <algorithm>
#include <compare>
#include <cstdint>

#include "absl/container/inlined_vector.h"

namespace hostwave {

using BudgetId = int32_t;

struct BudgetDemand {
  BudgetId budget;
  int amount;

  auto operator<=>(const BudgetDemand&) const = default;
};

// The amounts that a set of nodes consumes while down: at most one entry for
// each budget, sorted by budget id.
using Demand = absl::InlinedVector<BudgetDemand, 4>;

inline void Append(Demand& demand, const Demand& other) {
  demand.insert(demand.end(), other.begin(), other.end());
}

// Sorts appended entries, sums those of one budget, and drops zero sums.
void NormalizeDemand(Demand& demand);

inline int GetAmount(const Demand& demand, BudgetId budget) {
  const auto found =
      std::ranges::lower_bound(demand, budget, {}, &BudgetDemand::budget);
  return found != demand.end() && found->budget == budget ? found->amount : 0;
}

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_BASE_DEMAND_H_
