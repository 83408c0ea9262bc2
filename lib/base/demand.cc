#include "base/demand.h"

#include <algorithm>
#include <vector>

namespace hostwave {
namespace {

// Minimum entry count at which a dense array may be faster than sorting.
constexpr size_t kMinDenseSize = 64;

// Returns false and leaves `demand` unchanged if its budget ids are too sparse.
bool SumInDenseArray(Demand& demand) {
  const BudgetId max_id =
      std::ranges::max(demand, {}, &BudgetDemand::budget).budget;
  if (max_id > 16 * std::ssize(demand)) return false;
  std::vector<int> sums(max_id + 1);
  for (const auto [budget, amount] : demand) sums[budget] += amount;
  demand.clear();
  for (BudgetId budget = 0; budget <= max_id; ++budget) {
    if (sums[budget] != 0) demand.push_back({budget, sums[budget]});
  }
  return true;
}

}  // namespace

void NormalizeDemand(Demand& demand) {
  if (demand.size() >= kMinDenseSize && SumInDenseArray(demand)) return;
  std::ranges::sort(demand, {}, &BudgetDemand::budget);
  auto output = demand.begin();
  for (auto next = demand.begin(); next != demand.end();) {
    BudgetDemand sum = *next++;
    while (next != demand.end() && next->budget == sum.budget) {
      sum.amount += next++->amount;
    }
    if (sum.amount != 0) *output++ = sum;
  }
  demand.resize(output - demand.begin());
}

}  // namespace hostwave
