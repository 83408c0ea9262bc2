// A pod moves only to a node that is finished or in no unit, and it frees as
// much capacity as it takes. So the moves of a wave take no more capacity than
// was initially free on such nodes, whatever has moved before.

#include <algorithm>
#include <climits>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_set.h"
#include "planner/unit.h"
#include "planner/waves.h"
#include "solver/packing.h"

namespace hostwave {
namespace {

constexpr int64_t kCostScale = RelocationSummary::kCostScale;

class LowerBound {
 public:
  LowerBound(const PackingInput& input, const std::vector<int>& units)
      : input_(input), units_(units) {
    std::vector<bool> counted(input.units.size());
    for (const int unit : units) {
      counted[unit] = true;
      for (const auto [budget, amount] : demands_[unit])
        totals_[budget] += amount;
    }
    for (size_t unit = 0; unit < counted.size(); ++unit) {
      total_capacity_.Add(summary_.unit_capacity[unit]);
      if (!counted[unit]) initial_capacity_.Add(summary_.unit_capacity[unit]);
    }
    // Moves can defragment free capacity, so that a larger pod fits.
    if (summary_.has_feasible_move && total_capacity_.max_per_node > 0)
      total_capacity_.max_per_node = INT_MAX;
    RaiseByEachBudget();
    if (summary_.has_feasible_move) RaiseByCapacity();
  }

  int waves() const { return waves_; }
  int waves_without_moves() const { return waves_without_moves_; }
  // The name of the budget that sets the bound, or empty.
  std::string budget() const { return budget_ == nullptr ? "" : *budget_; }

  // Adds a wave if no choice of the first one leaves the others enough
  // capacity.
  //
  // The first wave should both use up its budgets and contain all free
  // capacity. This is a Lagrangian relaxation: each budget gets a price, each
  // unit joins the first wave if its capacity exceeds the price of its demand,
  // and each budget supplies the amount that maximizes its gain. The sum of
  // those gains is at least that of any real first wave, so every price vector
  // gives a valid bound. The subgradient steps only search for the best one.
  void RaiseByFirstWave() {
    for (int64_t step = kCostScale / 2; step >= 64; step -= step / 8) {
      std::vector<int64_t> requested(totals_.size());
      int64_t surplus = kCostScale * (2 * initial_capacity_.total() +
                                      (waves_ - 2) * total_capacity_.total());
      for (const int unit : units_) {
        const int64_t gain = ComputeGain(unit);
        if (gain <= 0) continue;
        surplus += gain;
        for (const auto [id, amount] : demands_[unit]) requested[id] += amount;
      }
      for (BudgetId id = 0; id < std::ssize(totals_); ++id) {
        const auto [gain, supply] = FindBestSupply(id, prices_[id]);
        surplus += gain;
        if (requested[id] != supply)
          prices_[id] += requested[id] > supply ? step : -step;
      }
      if (surplus < 0) RaiseForShortage(waves_ + 1);
    }
  }

  // The capacity of `unit` minus the price of its demand.
  int64_t ComputeGain(int unit) const {
    int64_t gain = kCostScale * summary_.unit_capacity[unit].total();
    for (const auto [id, amount] : demands_[unit]) gain -= prices_[id] * amount;
    return gain;
  }

 private:
  int64_t GetAllowance(BudgetId id) const {
    return std::max(0, input_.allowances[id]);
  }

  // The maximum demand on a budget in one wave, with moves into `capacity`.
  int64_t GetMaxWaveDemand(BudgetId id, const CapacitySummary& capacity) const {
    const RelocationSummary::MovablePods& movable_pods =
        summary_.movable_pods[id];
    return GetAllowance(id) +
           std::min(movable_pods.count,
                    capacity.GetMaxPodCount(movable_pods.min_size));
  }

  // The capacity for the pods that exceed the budget's allowance over `waves`
  // waves. Negative if allowance is left.
  int64_t GetRequiredCapacity(BudgetId id, int waves) const {
    return (totals_[id] - waves * GetAllowance(id)) *
           summary_.movable_pods[id].cost;
  }

  void RaiseByEachBudget() {
    PackingProblem problem = {.allowances = input_.allowances};
    problem.items.reserve(units_.size());
    for (const int unit : units_) problem.items.push_back({demands_[unit]});
    const std::vector<int> needed = ComputeMinWaveCounts(problem);
    for (BudgetId id = 0; id < std::ssize(needed); ++id) {
      int waves = needed[id];
      waves_without_moves_ = std::max(waves_without_moves_, waves);
      const int64_t per_wave = GetMaxWaveDemand(id, total_capacity_);
      if (waves > 1 && per_wave > GetAllowance(id)) {
        const int64_t remaining =
            totals_[id] - GetMaxWaveDemand(id, initial_capacity_);
        waves = 1 + DivideUp(std::max<int64_t>(0, remaining), per_wave);
      }
      const std::string& name = input_.budgets[id].name;
      if (waves > waves_ ||
          (waves == waves_ && budget_ != nullptr && name < *budget_)) {
        waves_ = waves;
        budget_ = &name;
      }
    }
  }

  // All budgets compete for the same capacity.
  void RaiseByCapacity() {
    const auto is_too_few = [&](int waves) {
      int64_t need = 0;
      for (BudgetId id = 0; id < std::ssize(totals_); ++id)
        need += std::max<int64_t>(0, GetRequiredCapacity(id, waves));
      return need > kCostScale * (initial_capacity_.total() +
                                  (waves - 1) * total_capacity_.total());
    };
    int low = waves_;
    for (int high = static_cast<int>(units_.size()); low < high;) {
      const int waves = (low + high) / 2;
      is_too_few(waves) ? low = waves + 1 : high = waves;
    }
    if (low > waves_) RaiseForShortage(low);
  }

  // The limiting budget is the one that needs the most capacity with one wave
  // fewer.
  void RaiseForShortage(int waves) {
    waves_ = waves;
    int64_t max_need = INT64_MIN;
    for (BudgetId id = 0; id < std::ssize(totals_); ++id) {
      if (totals_[id] == 0 || summary_.movable_pods[id].cost == 0) continue;
      const int64_t need = GetRequiredCapacity(id, waves - 1);
      const std::string& name = input_.budgets[id].name;
      if (need > max_need || (need == max_need && name < *budget_)) {
        max_need = need;
        budget_ = &name;
      }
    }
  }

  // The maximum of the price of what the budget supplies to the first wave,
  // minus the capacity that its pods then need in all waves; and that supply.
  std::pair<int64_t, int64_t> FindBestSupply(BudgetId id, int64_t price) const {
    const int64_t max_supply =
        std::min(totals_[id], GetMaxWaveDemand(id, initial_capacity_));
    const int64_t remaining = totals_[id] - (waves_ - 1) * GetAllowance(id);
    std::pair<int64_t, int64_t> best = {INT64_MIN, 0};
    // The gain is linear between these.
    for (const int64_t breakpoint :
         {int64_t{0}, GetAllowance(id), remaining, max_supply}) {
      const int64_t supply = std::clamp<int64_t>(breakpoint, 0, max_supply);
      const int64_t moved = std::max<int64_t>(0, supply - GetAllowance(id)) +
                            std::max<int64_t>(0, remaining - supply);
      best = std::max(
          best,
          {price * supply - moved * summary_.movable_pods[id].cost, supply});
    }
    return best;
  }

  const PackingInput& input_;
  const RelocationSummary& summary_ = input_.summary;
  const std::vector<int>& units_;
  const std::vector<Demand>& demands_ = input_.initial_demands;
  std::vector<int64_t> totals_ = std::vector<int64_t>(input_.allowances.size());
  std::vector<int64_t> prices_ = std::vector<int64_t>(totals_.size());
  // On the nodes outside `units_`.
  CapacitySummary initial_capacity_ = summary_.other_capacity;
  CapacitySummary total_capacity_ = summary_.other_capacity;
  int waves_ = units_.empty() ? 0 : 1;
  int waves_without_moves_ = 0;
  const std::string* budget_ = nullptr;
};

}  // namespace

WaveBounds ComputeWaveBounds(const PackingInput& input,
                             const std::vector<int>& units) {
  LowerBound bound(input, units);
  std::vector<int64_t> gains(input.units.size());
  if (bound.waves() < bound.waves_without_moves()) {
    bound.RaiseByFirstWave();
    for (const int unit : units)
      gains[unit] =
          std::max<int64_t>(0, bound.ComputeGain(unit) + kCostScale / 16);
  }
  return {bound.waves(), bound.waves_without_moves(), std::move(gains)};
}

void SetLowerBound(const PackingInput& input, const Diagnostics& diagnostics,
                   Schedule& schedule) {
  std::vector<int> units;
  absl::btree_set<absl::Time> starts;
  bool has_canary = false;
  for (int index = 0; index < std::ssize(input.units); ++index) {
    const Unit& unit = input.units[index];
    if (unit.maintained.empty() || !unit.is_scheduled() ||
        diagnostics.IsBlocked(unit))
      continue;
    has_canary |= unit.is_canary;
    // A fixed event may share the canary's start, so it proves nothing then.
    if (unit.is_canary || (unit.is_fixed && input.policy.canary_nodes() > 0))
      continue;
    units.push_back(index);
    if (input.summary.has_feasible_move) starts.insert(unit.start);
  }
  LowerBound bound(input, units);
  if (bound.waves() < std::ssize(starts)) bound.RaiseByFirstWave();
  schedule.min_wave_count = bound.waves() + (has_canary ? 1 : 0);
  schedule.limiting_budget = bound.budget();
}

}  // namespace hostwave
