#include <algorithm>
#include <climits>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "planner/unit.h"
#include "planner/waves.h"
#include "solver/packing.h"

namespace hostwave {
namespace {

// How many waves are considered beyond one for each item, since fixed events
// may fill some.
constexpr size_t kExtraWaves = 1024;

// Units that must start together, as one item of the packing.
struct Batch {
  absl::InlinedVector<int, 2> units;
  Demand demand;
  absl::Time due = absl::InfiniteFuture();  // The earliest of its units.
  absl::Duration max_grace_period;
  absl::Duration duration;
};

std::vector<Batch> FormBatches(const WaveInput& input,
                               const std::vector<int>& order) {
  absl::flat_hash_map<int, size_t> batch_of_set;
  std::vector<Batch> batches;
  batches.reserve(order.size());
  for (const int index : order) {
    const Unit& unit = input.units[index];
    size_t target = batches.size();
    if (unit.is_parallel())
      target =
          batch_of_set.try_emplace(unit.parallel_set, target).first->second;
    if (target == batches.size()) batches.emplace_back();
    Batch& batch = batches[target];
    batch.units.push_back(index);
    Append(batch.demand, unit.demand);
    batch.due = std::min(batch.due, unit.due);
    batch.max_grace_period = std::max(batch.max_grace_period, unit.grace);
    batch.duration = std::max(batch.duration, unit.duration());
  }
  return batches;
}

// Adds the budgets that `batches` use to `problem`, sorted by name so that the
// order of the input cannot affect the search. Returns the index in `problem`
// of each budget, or kNone.
std::vector<int> AddBudgets(const WaveInput& input,
                            const std::vector<Batch>& batches,
                            PackingProblem& problem) {
  std::vector<int> index_of(input.allowances.size(), kNone);
  std::vector<BudgetId> used;
  for (const Batch& batch : batches) {
    for (const BudgetDemand& entry : batch.demand) {
      if (std::exchange(index_of[entry.budget], 0) == kNone)
        used.push_back(entry.budget);
    }
  }
  input.SortBudgetsByName(used);
  for (const BudgetId id : used) {
    index_of[id] = static_cast<int>(problem.allowances.size());
    problem.allowances.push_back(input.allowances[id]);
  }
  return index_of;
}

void AddPreloads(const WaveInput& input, const std::vector<absl::Time>& starts,
                 absl::Duration duration, const std::vector<int>& index_of,
                 PackingProblem& problem) {
  for (const Unit& unit : input.units) {
    if (!unit.is_fixed || !unit.is_scheduled()) continue;
    for (auto wave = std::ranges::upper_bound(starts, unit.start - duration);
         wave != starts.end() && *wave < unit.end(); ++wave) {
      for (const auto [budget, amount] : unit.demand) {
        if (index_of[budget] == kNone) continue;
        problem.preloads.push_back({static_cast<int>(wave - starts.begin()),
                                    {index_of[budget], amount}});
      }
    }
  }
}

}  // namespace

std::vector<absl::Time> ListWaveStarts(const Calendar& calendar,
                                       absl::Time from, absl::Duration duration,
                                       absl::Time until, size_t max_count) {
  std::vector<absl::Time> starts;
  while (starts.size() < max_count) {
    const std::optional<absl::Time> start =
        calendar.FindNextFit(from, duration);
    if (!start || *start > until) break;
    starts.push_back(*start);
    from = *start + duration;
  }
  return starts;
}

int FindLastWave(const std::vector<absl::Time>& starts, absl::Time time) {
  const auto after = std::ranges::upper_bound(starts, time);
  return std::max(0, static_cast<int>(after - starts.begin()) - 1);
}

// `order` holds unit indexes, the most urgent first.
Waves PackUnits(const PackingInput& input, const std::vector<int>& order) {
  const std::vector<Batch> batches = FormBatches(input, order);
  if (batches.empty()) return {};
  const absl::Duration duration =
      std::ranges::max(batches, {}, &Batch::duration).duration;
  absl::Time horizon = absl::InfinitePast();
  for (const Unit& unit : input.units) {
    for (const absl::Time time :
         {unit.is_fixed ? unit.end() : unit.due, input.calendar.deadline()}) {
      if (time != absl::InfiniteFuture()) horizon = std::max(horizon, time);
    }
  }
  // Estimates, for deadlines only. BookWaves sets the actual times.
  const std::vector<absl::Time> starts =
      ListWaveStarts(input.calendar, input.from, duration, horizon,
                     batches.size() + kExtraWaves);

  // A node must be drained before its due time, and should preferably be back
  // up by then.
  PackingProblem problem;
  const std::vector<int> index_of = AddBudgets(input, batches, problem);
  AddPreloads(input, starts, duration, index_of, problem);
  std::vector<int> preferred_last_wave;
  problem.items.reserve(batches.size());
  for (const Batch& batch : batches) {
    PackingProblem::Item& item = problem.items.emplace_back();
    item.demand.reserve(batch.demand.size());
    for (const auto [budget, amount] : batch.demand) {
      item.demand.push_back({index_of[budget], amount});
    }
    NormalizeDemand(item.demand);
    const auto find_last_wave = [&](absl::Duration lead_time) {
      const absl::Time last_start = std::min(
          input.calendar.deadline() - batch.duration, batch.due - lead_time);
      return last_start == absl::InfiniteFuture()
                 ? INT_MAX
                 : FindLastWave(starts, last_start);
    };
    item.last_wave = find_last_wave(batch.max_grace_period);
    preferred_last_wave.push_back(find_last_wave(batch.duration));
  }
  std::vector<int> wave_of = SolvePacking(problem);
  int not_preferred_count = 0;
  for (size_t i = 0; i < batches.size(); ++i)
    not_preferred_count += wave_of[i] > preferred_last_wave[i] ? 1 : 0;
  if (not_preferred_count > CountLateItems(problem, wave_of)) {
    // Retries with the preferred deadlines, and keeps the result if its late
    // count and wave count are no worse.
    PackingProblem stricter = problem;
    for (size_t i = 0; i < batches.size(); ++i)
      stricter.items[i].last_wave = preferred_last_wave[i];
    std::vector<int> other = SolvePacking(std::move(stricter));
    if (std::pair(CountLateItems(problem, other), CountWaves(other)) <=
        std::pair(CountLateItems(problem, wave_of), CountWaves(wave_of)))
      wave_of = std::move(other);
  }

  Waves waves(CountWaves(wave_of));
  for (size_t i = 0; i < batches.size(); ++i)
    waves[wave_of[i]].append_range(batches[i].units);
  return waves;
}

}  // namespace hostwave
