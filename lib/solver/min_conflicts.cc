// A balanced greedy initial solution, then a min-conflicts search. The weight
// of a cell grows each time that it is found overloaded with no improving move.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <random>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "solver/packing.h"

namespace hostwave {
namespace {

// The search keeps a cell for each budget in each wave.
constexpr int64_t kMaxCells = int64_t{1} << 25;
// How many waves are evaluated for one item, and how many items in one step.
constexpr int kWavesPerItem = 64;
constexpr int kItemsPerStep = 6;
// The search is limited by a count of cell visits. Small problems get more
// visits for each demand entry, up to a limit.
constexpr int64_t kVisitsPerEntry = 300;
constexpr int64_t kExtraVisitsPerEntry = 4'000;
constexpr int64_t kMaxExtraVisits = 4'000'000;

// The search stops early if one phase of its visits fails to halve the
// overloaded cells, unless at most kFewCells are left.
constexpr int kPhaseCount = 8;
constexpr size_t kFewCells = 200;

class MinConflicts {
 public:
  MinConflicts(const PackingProblem& problem, int wave_count)
      : problem_(problem),
        wave_count_(wave_count),
        cells_(problem.allowances.size() * wave_count),
        listed_(cells_.size()),
        items_of_(problem.allowances.size()),
        wave_of_(problem.items.size()) {
    for (size_t cell = 0; cell < cells_.size(); ++cell) {
      cells_[cell].remaining = problem.allowances[cell / wave_count];
    }
    for (const auto& [wave, entry] : problem.preloads) {
      if (wave >= wave_count) continue;
      int& remaining = GetCell(entry.budget, wave).remaining;
      remaining = std::max(0, remaining - entry.amount);
    }
    int64_t entry_count = 0;
    for (int item = 0; item < std::ssize(problem.items); ++item) {
      for (const BudgetDemand& entry : problem.items[item].demand) {
        items_of_[entry.budget].push_back(item);
        ++entry_count;
      }
    }
    visits_left_ =
        entry_count * kVisitsPerEntry +
        std::min(entry_count * kExtraVisitsPerEntry, kMaxExtraVisits);
  }

  std::optional<std::vector<int>> Run() {
    AssignGreedily();
    const int64_t phase_visits = visits_left_ / kPhaseCount;
    int64_t phase_end = visits_left_ - phase_visits;
    size_t before = overloaded_.size();
    while (!overloaded_.empty() && visits_left_ > 0) {
      if (visits_left_ < phase_end) {
        if (overloaded_.size() > std::max(kFewCells, before / 2)) break;
        before = overloaded_.size();
        phase_end -= phase_visits;
      }
      const size_t index = GetRandomIndex(overloaded_.size());
      const size_t cell = overloaded_[index];
      if (cells_[cell].remaining < 0) {
        RepairCell(cell);
        continue;
      }
      listed_[cell] = false;
      overloaded_[index] = overloaded_.back();
      overloaded_.pop_back();
    }
    if (!overloaded_.empty()) return std::nullopt;
    return wave_of_;
  }

 private:
  struct Cell {
    int remaining = 0;  // Negative if the cell is overloaded.
    int weight = 1;
  };

  Cell& GetCell(BudgetId budget, int wave) {
    return cells_[static_cast<size_t>(budget) * wave_count_ + wave];
  }

  // Unlike a distribution's, the engine's output is the same on every platform.
  size_t GetRandomIndex(size_t limit) { return random_() % limit; }

  template <typename Visit>
  void ForSampledWaves(int item, Visit visit) {
    const int count =
        std::min(wave_count_ - 1, problem_.items[item].last_wave) + 1;
    int wave = static_cast<int>(GetRandomIndex(count));
    for (int i = 0; i < std::min(count, kWavesPerItem); ++i) {
      visit(wave);
      if (++wave == count) wave = 0;
    }
  }

  // The weighted overload that adding `item` to `wave` would add.
  int64_t ComputeAddCost(int item, int wave) {
    int64_t cost = 0;
    for (const auto [budget, amount] : problem_.items[item].demand) {
      const Cell& cell = GetCell(budget, wave);
      cost +=
          int64_t{cell.weight} * std::clamp(amount - cell.remaining, 0, amount);
    }
    return cost;
  }

  int64_t ComputeRemoveGain(int item) {
    int64_t gain = 0;
    for (const auto [budget, amount] : problem_.items[item].demand) {
      const Cell& cell = GetCell(budget, wave_of_[item]);
      gain += int64_t{cell.weight} * std::clamp(-cell.remaining, 0, amount);
    }
    return gain;
  }

  void Add(int item, int wave) {
    wave_of_[item] = wave;
    for (const auto [budget, amount] : problem_.items[item].demand) {
      Cell& cell = GetCell(budget, wave);
      cell.remaining -= amount;
      const size_t index = &cell - cells_.data();
      if (cell.remaining >= 0 || listed_[index]) continue;
      listed_[index] = true;
      overloaded_.push_back(index);
    }
  }

  // In 1/1024ths of the budgets' allowances.
  int64_t ComputeLoad(int item, int wave) {
    int64_t load = 0;
    for (const auto [budget, amount] : problem_.items[item].demand) {
      const int64_t allowance = problem_.allowances[budget];
      load += (allowance - GetCell(budget, wave).remaining + amount) * 1024 /
              allowance;
    }
    return load;
  }

  // Assigns the items with the fewest permitted waves and the largest shares
  // first, each to the wave in which its budgets are least loaded.
  void AssignGreedily() {
    std::vector<std::tuple<int, int64_t, int>> order;
    order.reserve(wave_of_.size());
    for (int item = 0; item < std::ssize(wave_of_); ++item) {
      order.emplace_back(std::min(wave_count_, problem_.items[item].last_wave),
                         -ComputeLoad(item, 0), item);
    }
    std::ranges::sort(order);
    for (const auto& rank : order) {
      const int item = std::get<2>(rank);
      std::pair<int64_t, int64_t> best_score = {INT64_MAX, 0};
      int best = 0;
      ForSampledWaves(item, [&](int wave) {
        const int64_t cost = ComputeAddCost(item, wave);
        if (cost > best_score.first) return;
        const std::pair score(cost, ComputeLoad(item, wave));
        if (score < best_score)
          std::tie(best_score, best) = std::pair(score, wave);
      });
      Add(item, best);
    }
  }

  // Makes the best move of an item out of an overloaded cell.
  void RepairCell(size_t cell) {
    const auto& items = items_of_[cell / wave_count_];
    const int from = static_cast<int>(cell % wave_count_);
    int64_t best_change = INT64_MAX;
    int best_item = 0;
    int best_wave = 0;
    size_t index = GetRandomIndex(items.size());
    int tried_count = 0;
    for (size_t i = 0; i < items.size() && tried_count < kItemsPerStep; ++i) {
      const int item = items[index];
      if (++index == items.size()) index = 0;
      --visits_left_;
      if (wave_of_[item] != from) continue;
      ++tried_count;
      const int64_t gain = ComputeRemoveGain(item);
      ForSampledWaves(item, [&](int wave) {
        visits_left_ -= std::ssize(problem_.items[item].demand);
        const int64_t change = ComputeAddCost(item, wave) - gain;
        if (wave == from || change >= best_change) return;
        best_change = change;
        best_item = item;
        best_wave = wave;
      });
    }
    if (best_change >= 0) ++cells_[cell].weight;
    if (best_change > 0) return;
    for (const auto [budget, amount] : problem_.items[best_item].demand) {
      GetCell(budget, from).remaining += amount;
    }
    Add(best_item, best_wave);
  }

  const PackingProblem& problem_;
  const int wave_count_;
  std::vector<Cell> cells_;
  std::vector<bool> listed_;  // By cell: whether in `overloaded_`.
  std::vector<absl::InlinedVector<int, 6>> items_of_;
  std::vector<int> wave_of_;
  std::vector<size_t> overloaded_;  // May include stale cells.
  int64_t visits_left_ = 0;
  std::minstd_rand random_;
};

}  // namespace

std::optional<std::vector<int>> SearchPacking(const PackingProblem& problem,
                                              int wave_count) {
  if (std::ssize(problem.allowances) * wave_count > kMaxCells)
    return std::nullopt;
  return MinConflicts(problem, wave_count).Run();
}

}  // namespace hostwave
