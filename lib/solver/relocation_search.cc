#include "solver/relocation_search.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <random>
#include <ranges>
#include <tuple>
#include <utility>
#include <vector>

namespace hostwave {
namespace {

// Small problems get more steps for each item, up to a limit. A solution also
// costs steps, since the caller has to check it.
constexpr int64_t kStepsPerItem = 6;
constexpr int64_t kStepsPerSolutionItem = 4;
constexpr int64_t kExtraStepsPerItem = 100;
constexpr int64_t kMaxExtraSteps = 30'000;
constexpr size_t kMaxCompetitorProbes = 32;

// The cost of a violation, relative to one free accelerator. No other wave can
// compensate for a shortfall in the first, and no capacity for an unmovable
// pod.
constexpr int64_t kShortfallWeight = 2;
constexpr int64_t kHardWeight = 1024;

// A shortfall that no moves can bring up to zero.
constexpr int64_t kUnlimitedCapacity = -(int64_t{1} << 56);

class RelocationSearch {
 public:
  RelocationSearch(const RelocationProblem& problem, int wave_count)
      : problem_(problem),
        wave_count_(wave_count),
        items_of_(problem.budgets.size()),
        wave_of_(problem.items.size()),
        shortfall_(wave_count) {
    const int64_t items = std::ssize(problem.items);
    steps_left_ = items * kStepsPerItem +
                  std::min(items * kExtraStepsPerItem, kMaxExtraSteps);
    for (int item = 0; item < items; ++item) {
      for (const BudgetDemand& entry : problem.items[item].demand)
        items_of_[entry.budget].push_back(item);
    }
    for (const RelocationProblem::Budget& budget : problem.budgets)
      remaining_.insert(remaining_.end(), wave_count, budget.allowance);
    // From the third wave on, moves have defragmented the capacity. The larger
    // blocks are assumed to suffice until AddShortage shows otherwise.
    for (int wave = 0; wave < wave_count; ++wave) {
      for (size_t size = 0; size < problem.initial_capacity.size(); ++size) {
        shortfall_[wave][size] = wave >= 2 && size > 0
                                     ? kUnlimitedCapacity
                                     : -problem.initial_capacity[size];
      }
    }
  }

  bool Run(ShortageFinder find_shortage) {
    AssignGreedily();
    while (steps_left_ > 0) {
      if (ComputeViolation() != 0) {
        TryMove(static_cast<int>(steps_left_-- % std::ssize(wave_of_)));
        continue;
      }
      const std::optional<Shortage> shortage = find_shortage(wave_of_);
      if (!shortage) return true;
      steps_left_ -= kStepsPerSolutionItem * std::ssize(wave_of_);
      for (const int size : shortage->pod_sizes)
        AddShortage(shortage->wave, size);
    }
    return false;
  }

 private:
  void AddShortage(int wave, int pod_size) {
    Blocks& blocks = shortfall_[wave];
    const size_t size = std::bit_width(static_cast<unsigned>(pod_size)) - 1;
    int64_t& shortfall = blocks[std::min(size, blocks.size() - 1)];
    shortfall = std::max<int64_t>(0, shortfall) + pod_size;
  }

  int GetFirstWave(int item) const {
    return std::min(problem_.items[item].first_wave, GetLastWave(item));
  }

  int GetLastWave(int item) const {
    return std::min(problem_.items[item].last_wave, wave_count_ - 1);
  }

  int& GetRemaining(BudgetId budget, int wave) {
    return remaining_[static_cast<size_t>(budget) * wave_count_ + wave];
  }

  // Unlike a distribution's, the engine's output is the same on every platform.
  size_t GetRandomIndex(size_t limit) { return random_() % limit; }

  // A `sign` of -1 removes the item.
  void Book(int item, int wave, int sign) {
    for (const auto [budget, amount] : problem_.items[item].demand) {
      int& remaining = GetRemaining(budget, wave);
      const int before = std::max(0, -remaining);
      remaining -= sign * amount;
      const int added_excess = std::max(0, -remaining) - before;
      if (added_excess == 0) continue;
      const int pod_size = problem_.budgets[budget].pod_size;
      if (pod_size == RelocationProblem::kUnmovable)
        unmovable_excess_ += added_excess;
      AddBlocks(shortfall_[wave], ToBlocks(pod_size), added_excess);
    }
    const Blocks& capacity = problem_.items[item].capacity;
    if (capacity[0] == 0) return;
    for (int later = wave + 1; later < wave_count_; ++later)
      AddBlocks(shortfall_[later], capacity, -sign);
  }

  void Move(int item, int wave) {
    Book(item, std::exchange(wave_of_[item], wave), -1);
    Book(item, wave, +1);
  }

  int64_t ComputeViolation() const {
    int64_t violation = kHardWeight * unmovable_excess_;
    for (int wave = 0; wave < wave_count_; ++wave) {
      violation += (wave == 0 ? kHardWeight : kShortfallWeight) *
                   std::max<int64_t>(0, std::ranges::max(shortfall_[wave]));
    }
    return violation;
  }

  // Free capacity lowers the cost in any wave, since items can then move there.
  int64_t ComputeCost() const {
    int64_t cost = ComputeViolation();
    for (const Blocks& shortfall : shortfall_) cost += shortfall[0];
    return cost;
  }

  // Puts each item in the wave of minimum cost. Ties go to the first wave that
  // needs no move, or else to the one with the most free capacity.
  void AssignGreedily() {
    // The items with the fewest permitted waves first, then by gain, then those
    // with the largest shares of their budgets.
    std::vector<std::tuple<int, int64_t, int64_t, int, int>> keys;
    keys.reserve(problem_.items.size());
    for (int item = 0; item < std::ssize(problem_.items); ++item) {
      const RelocationProblem::Item& spec = problem_.items[item];
      int64_t shares = 0;
      for (const auto [budget, amount] : spec.demand)
        shares += int64_t{1024} * amount / problem_.budgets[budget].allowance;
      keys.emplace_back(GetLastWave(item) - GetFirstWave(item), -spec.gain,
                        -shares, spec.rank, item);
    }
    std::ranges::sort(keys);
    for (const int item : keys | std::views::elements<4>) {
      std::tuple<int64_t, int64_t, int> best = {INT64_MAX, 0, 0};
      for (int wave = GetFirstWave(item); wave <= GetLastWave(item); ++wave) {
        const int64_t before = shortfall_[wave][0];
        Book(item, wave, +1);
        const int64_t after = shortfall_[wave][0];
        best = std::min(
            best, {ComputeCost(), after == before ? INT64_MIN : after, wave});
        Book(item, wave, -1);
      }
      Book(item, wave_of_[item] = std::get<int>(best), +1);
    }
  }

  // Another item in the same wave that shares an exceeded budget with `item`.
  std::optional<int> FindCompetitor(int item) {
    const int wave = wave_of_[item];
    const std::vector<int>* candidates = nullptr;
    size_t exceeded_count = 0;
    for (const BudgetDemand& entry : problem_.items[item].demand) {
      if (GetRemaining(entry.budget, wave) < 0 &&
          GetRandomIndex(++exceeded_count) == 0)
        candidates = &items_of_[entry.budget];
    }
    if (candidates == nullptr) return std::nullopt;
    size_t index = GetRandomIndex(candidates->size());
    for (size_t i = 0; i < std::min(candidates->size(), kMaxCompetitorProbes);
         ++i) {
      const int competitor = (*candidates)[index];
      if (competitor != item && wave_of_[competitor] == wave) return competitor;
      if (++index == candidates->size()) index = 0;
    }
    return std::nullopt;
  }

  // Moves `item` to a random other wave, alone or in exchange for a competitor,
  // unless that raises the cost.
  void TryMove(int item) {
    const int choices = GetLastWave(item) - GetFirstWave(item);
    if (choices == 0) return;
    const int from = wave_of_[item];
    int to = GetFirstWave(item) + static_cast<int>(GetRandomIndex(choices));
    if (to >= from) ++to;
    const int64_t before = ComputeCost();
    Move(item, to);
    if (ComputeCost() <= before) return;
    const std::optional<int> competitor = FindCompetitor(item);
    if (competitor && GetFirstWave(*competitor) <= from &&
        from <= GetLastWave(*competitor)) {
      Move(*competitor, from);
      if (ComputeCost() <= before) return;
      Move(*competitor, to);
    }
    Move(item, from);
  }

  const RelocationProblem& problem_;
  const int wave_count_;
  std::vector<std::vector<int>> items_of_;  // By budget.
  std::vector<int> wave_of_;
  std::vector<int> remaining_;  // Allowance, by budget and wave.
  // By wave: the capacity that its moves need, minus the available capacity.
  std::vector<Blocks> shortfall_;
  int64_t unmovable_excess_ = 0;  // Over the budgets whose pods cannot move.
  int64_t steps_left_;
  std::minstd_rand random_;
};

}  // namespace

bool SearchRelocations(const RelocationProblem& problem, int wave_count,
                       ShortageFinder find_shortage) {
  return RelocationSearch(problem, wave_count).Run(find_shortage);
}

}  // namespace hostwave
