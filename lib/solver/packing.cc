#include "solver/packing.h"

#include <algorithm>
#include <array>
#include <climits>
#include <cstdint>
#include <functional>
#include <optional>
#include <ranges>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/strings/string_view.h"

namespace hostwave {
namespace {

// The load of each wave on each budget.
class Loads {
 public:
  explicit Loads(const PackingProblem& problem)
      : allowances_(problem.allowances), early_(allowances_.size()) {
    for (const auto& [wave, entry] : problem.preloads) Add(entry, wave);
  }

  void Add(BudgetDemand entry, int wave) {
    (wave < kEarlyWaves ? early_[entry.budget][wave]
                        : late_[{entry.budget, wave}]) += entry.amount;
  }

  int FindFirstFit(const Demand& demand) {
    const auto fits = [&](int wave) {
      return std::ranges::all_of(
          demand, [&](const BudgetDemand& entry) { return Fits(entry, wave); });
    };
    int wave = 0;
    for (; wave < kEarlyWaves; ++wave) {
      if (fits(wave)) return wave;
    }
    for (const BudgetDemand& entry : demand) {
      int& open = first_open_[{entry.budget, entry.amount}];
      while (!Fits(entry, open)) ++open;
      wave = std::max(wave, open);
    }
    while (!fits(wave)) ++wave;
    return wave;
  }

 private:
  // Most plans end within this many waves. Later ones are stored sparsely,
  // since there may be as many waves as nodes.
  static constexpr int kEarlyWaves = 16;

  bool Fits(BudgetDemand entry, int wave) const {
    int used = 0;
    if (wave < kEarlyWaves) {
      used = early_[entry.budget][wave];
    } else if (const auto found = late_.find({entry.budget, wave});
               found != late_.end()) {
      used = found->second;
    }
    return used == 0 || used + entry.amount <= allowances_[entry.budget];
  }

  const std::vector<int>& allowances_;
  std::vector<std::array<int, kEarlyWaves>> early_;
  absl::flat_hash_map<std::pair<BudgetId, int>, int> late_;
  // By budget and amount. Loads only grow, so a full wave stays full.
  absl::flat_hash_map<std::pair<BudgetId, int>, int> first_open_;
};

// Puts each item of `order` in the first wave that it fits.
std::vector<int> PackFirstFit(const PackingProblem& problem,
                              const auto& order) {
  Loads loads(problem);
  std::vector<int> waves(problem.items.size());
  for (const int item : order) {
    const Demand& demand = problem.items[item].demand;
    waves[item] = loads.FindFirstFit(demand);
    for (const BudgetDemand& entry : demand) loads.Add(entry, waves[item]);
  }
  return waves;
}

// Removes the demand on budgets that admit all items at once.
void DropNonBindingBudgets(PackingProblem& problem) {
  std::vector<int64_t> total(problem.allowances.size());
  for (const PackingProblem::Item& item : problem.items) {
    for (const auto [budget, amount] : item.demand) total[budget] += amount;
  }
  for (const auto& [wave, entry] : problem.preloads) {
    total[entry.budget] += entry.amount;
  }
  for (PackingProblem::Item& item : problem.items) {
    const auto removed =
        std::ranges::remove_if(item.demand, [&](BudgetDemand entry) {
          return total[entry.budget] <= problem.allowances[entry.budget];
        });
    item.demand.erase(removed.begin(), removed.end());
  }
}

// The items wave by wave, the wave with the most urgent item first.
std::vector<int> OrderByWaveUrgency(const PackingProblem& problem,
                                    const std::vector<int>& waves) {
  struct Wave {
    std::pair<int, int> urgency = {INT_MAX, INT_MAX};
    std::vector<int> items;
  };
  std::vector<Wave> members(CountWaves(waves));
  for (int item = 0; item < std::ssize(waves); ++item) {
    Wave& wave = members[waves[item]];
    wave.urgency =
        std::min(wave.urgency, {problem.items[item].last_wave, item});
    wave.items.push_back(item);
  }
  // Waves can be reordered only if none has a preload.
  if (problem.preloads.empty()) std::ranges::sort(members, {}, &Wave::urgency);
  std::vector<int> order;
  for (const Wave& wave : members) order.append_range(wave.items);
  return order;
}

// Items of equal demand are interchangeable, so the most urgent get the
// earliest waves.
void SortEqualItems(const PackingProblem& problem, std::vector<int>& waves) {
  // The items with each distinct demand form a linked list, from last to first.
  absl::flat_hash_map<absl::string_view, int> last(waves.size());
  std::vector<int> previous(waves.size());
  for (int item = 0; item < std::ssize(waves); ++item) {
    const Demand& demand = problem.items[item].demand;
    static_assert(std::has_unique_object_representations_v<BudgetDemand>);
    const absl::string_view bytes(reinterpret_cast<const char*>(demand.data()),
                                  demand.size() * sizeof(BudgetDemand));
    previous[item] =
        std::exchange(last.try_emplace(bytes, -1).first->second, item);
  }
  std::vector<std::pair<int, int>> urgencies;
  std::vector<int> item_waves;
  for (const auto& [bytes, end] : last) {
    if (previous[end] < 0) continue;
    urgencies.clear();
    item_waves.clear();
    for (int item = end; item >= 0; item = previous[item]) {
      urgencies.emplace_back(problem.items[item].last_wave, item);
      item_waves.push_back(waves[item]);
    }
    std::ranges::sort(urgencies);
    std::ranges::sort(item_waves);
    for (size_t i = 0; i < item_waves.size(); ++i) {
      waves[urgencies[i].second] = item_waves[i];
    }
  }
}

}  // namespace

int CountWaves(const std::vector<int>& waves) {
  return waves.empty() ? 0 : std::ranges::max(waves) + 1;
}

int CountLateItems(const PackingProblem& problem,
                   const std::vector<int>& waves) {
  int count = 0;
  for (size_t item = 0; item < waves.size(); ++item)
    count += waves[item] > problem.items[item].last_wave ? 1 : 0;
  return count;
}

std::vector<int> ComputeMinWaveCounts(const PackingProblem& problem) {
  // For each budget, how many items take each amount; the largest first.
  using Counts = absl::InlinedVector<std::pair<int, int>, 3>;
  std::vector<Counts> sizes(problem.allowances.size());
  for (const PackingProblem::Item& item : problem.items) {
    for (const auto [budget, amount] : item.demand) {
      Counts& counts = sizes[budget];
      auto position = std::ranges::lower_bound(counts, amount, std::greater(),
                                               &Counts::value_type::first);
      if (position == counts.end() || position->first != amount) {
        position = counts.insert(position, {amount, 0});
      }
      ++position->second;
    }
  }
  std::vector<int> needed(sizes.size());
  for (size_t budget = 0; budget < sizes.size(); ++budget) {
    const int allowance = std::max(1, problem.allowances[budget]);
    int64_t total = 0;
    int64_t count = 0;
    for (const auto& [amount, items] : sizes[budget]) {
      total += int64_t{amount} * items;
      count += items;
      // A wave holds only so many items of this size or more.
      const int per_wave = std::max(1, allowance / amount);
      needed[budget] = std::max(needed[budget], DivideUp(count, per_wave));
    }
    needed[budget] = std::max(needed[budget], DivideUp(total, allowance));
  }
  return needed;
}

std::vector<int> SolvePacking(PackingProblem problem) {
  DropNonBindingBudgets(problem);
  std::vector<int> waves = PackFirstFit(
      problem, std::views::iota(0, static_cast<int>(problem.items.size())));
  bool searched = false;
  const auto improve = [&](int count) {
    std::optional<std::vector<int>> found = SearchPacking(problem, count);
    if (!found) return false;
    waves = *std::move(found);
    return searched = true;
  };
  if (CountLateItems(problem, waves) > 0 && !improve(CountWaves(waves))) {
    for (size_t item = 0; item < waves.size(); ++item) {
      int& last = problem.items[item].last_wave;
      last = std::max(last, waves[item]);
    }
  }
  const std::vector<int> needed = ComputeMinWaveCounts(problem);
  int low = needed.empty() ? 1 : std::max(1, std::ranges::max(needed));
  // The lower bound is nearly always reached, and a failed search costs the
  // most, so the steps up from it start small.
  for (int step = 1, high = CountWaves(waves); low < high; step *= 2) {
    const int count = std::min(low + step / 4, (low + high) / 2);
    if (improve(count)) {
      high = count;
    } else {
      low = count + 1;
    }
  }
  if (!searched) return waves;
  // The search spreads items evenly. This moves the urgent ones, and as many
  // others as fit, to the front, and makes no item late.
  waves = PackFirstFit(problem, OrderByWaveUrgency(problem, waves));
  SortEqualItems(problem, waves);
  return waves;
}

}  // namespace hostwave
