#include <algorithm>
#include <compare>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "disruption/node_rules.h"
#include "disruption/refusals.h"
#include "planner/stages.h"
#include "planner/timeline.h"
#include "planner/unit.h"
#include "planner/wave_relocation.h"
#include "planner/waves.h"

namespace hostwave {
namespace {

// Lower is better.
struct Score {
  int64_t nodes_left_out = 0;
  int64_t nodes_late = 0;
  absl::Time end = absl::InfinitePast();

  std::weak_ordering operator<=>(const Score&) const = default;
};

Score ComputeScore(const WaveInput& input, const std::vector<Unit>& units) {
  Score score;
  for (const Unit& unit : units) {
    if (unit.is_fixed) continue;
    if (!unit.is_scheduled()) {
      score.nodes_left_out += std::ssize(unit.nodes);
      continue;
    }
    if (MissesDeadline(input, unit) || MissesDueTime(unit))
      score.nodes_late += std::ssize(unit.nodes);
    score.end = std::max(score.end, unit.end());
  }
  return score;
}

// An externally cordoned node accepts no pod afterwards, so the demand of its
// pods may never be released.
bool MayKeepDemand(const WaveInput& input, const Unit& unit) {
  const auto is_cordoned = [&](NodeId id) {
    return IsExternallyCordoned(input.fleet.node(id));
  };
  return std::ranges::any_of(unit.nodes, is_cordoned) &&
         std::ranges::any_of(unit.demand, [&](const BudgetDemand& entry) {
           return !input.budgets[entry.budget].counts_nodes();
         });
}

int64_t CountLateUnits(const PackingInput& input, const Waves& waves) {
  std::vector<Unit> units = input.units;
  Timeline timeline = input.timeline;
  BookWaves(input, waves, input.from, units, timeline);
  return std::ranges::count_if(units, [&](const Unit& unit) {
    return MissesDeadline(input, unit) || MissesDueTime(unit);
  });
}

// Like PackUnits, but packs the units for which MayKeepDemand is true last,
// unless that makes more units late.
Waves PackCordonedUnitsLast(const PackingInput& input,
                            const std::vector<int>& order) {
  Waves baseline = PackUnits(input, order);
  std::vector<int> cordoned;
  std::vector<int> others;
  for (const int index : order) {
    const Unit& unit = input.units[index];
    (!unit.is_parallel() && MayKeepDemand(input, unit) ? cordoned : others)
        .push_back(index);
  }
  if (cordoned.empty() || others.empty() || baseline.size() < 2)
    return baseline;

  Waves waves = PackUnits(input, others);
  Demand load;
  for (const int unit : waves.back()) Append(load, input.units[unit].demand);
  std::erase_if(cordoned, [&](int unit) {
    const Demand sum = AddDemands(load, input.units[unit].demand);
    if (FindExcess(input.budgets, sum)) return false;
    load = sum;
    waves.back().push_back(unit);
    return true;
  });
  waves.append_range(PackUnits(input, cordoned));
  return CountLateUnits(input, waves) <= CountLateUnits(input, baseline)
             ? waves
             : baseline;
}

// Searches for schedules with pod moves on copies of the units, and keeps the
// best.
class MoveOptimizer {
 public:
  MoveOptimizer(const PackingInput& input, const std::vector<int>& order,
                const std::vector<int>& oversized)
      : input_(input), oversized_(oversized) {
    for (const int unit : oversized) {
      if (!input.units[unit].is_parallel() &&
          input.timeline.IsWithinAllowances(
              ComputeUnmovableDemand(input, input.units[unit])))
        order_.push_back(unit);
    }
    const bool admits_oversized = !order_.empty();
    order_.append_range(order);
    bounds_ = ComputeWaveBounds(input, order_);
    bound_needs_moves_ =
        admits_oversized || bounds_.with_moves < bounds_.without_moves;
  }

  // Tries the lower bound, which is nearly always reached. Returns true if it
  // was, and no schedule with more waves could score better.
  bool TryLowerBound() {
    if (!bound_needs_moves_ || !TryWaveCount(bounds_.with_moves)) return false;
    absl::Duration shortest = absl::InfiniteDuration();
    for (const int unit : order_)
      shortest = std::min(shortest, input_.units[unit].duration());
    return best_->score <
           Score{.end = input_.from + shortest * (bounds_.with_moves + 1)};
  }

  // Advances the units of `waves`, a packing without moves, and then tries ever
  // fewer waves.
  void ImproveWaves(const Waves& waves) {
    std::vector<Unit> units = input_.units;
    KeepIfBetter(AdvanceUnits(input_, waves, oversized_, units), units);
    const int min_untried_count =
        std::max(1, bounds_.with_moves + (bound_needs_moves_ ? 1 : 0));
    int count = static_cast<int>(best_->waves.size()) - 1;
    while (count >= min_untried_count && TryWaveCount(count)) --count;
  }

  bool IsBetterThan(const Score& score) const {
    return best_ && best_->score < score;
  }

  Waves TakeBest(Schedule& schedule) {
    schedule.units = std::move(best_->units);
    schedule.timeline = std::move(best_->timeline);
    return std::move(best_->waves);
  }

 private:
  struct Candidate {
    Waves waves;
    std::vector<Unit> units;
    Timeline timeline;
    Score score;
  };

  bool TryWaveCount(int count) {
    if (count > kMaxRelocationWaves) return false;
    if (!packer_) packer_.emplace(input_, order_, bounds_.first_wave_gains);
    std::vector<Unit> units = input_.units;
    std::optional<Waves> waves = packer_->Pack(count, units);
    return waves && KeepIfBetter(*std::move(waves), units);
  }

  bool KeepIfBetter(Waves waves, std::vector<Unit>& units) {
    std::erase(waves, std::vector<int>());
    Timeline timeline = input_.timeline;
    BookWaves(input_, waves, input_.from, units, timeline);
    const Score score = ComputeScore(input_, units);
    if (best_ && !(score < best_->score)) return false;
    best_ = {std::move(waves), std::move(units), std::move(timeline), score};
    return true;
  }

  const PackingInput& input_;
  const std::vector<int>& oversized_;
  // The units that fit a wave, with moves if necessary.
  std::vector<int> order_;
  WaveBounds bounds_;
  // Whether a plan at the bound needs moves.
  bool bound_needs_moves_;
  std::optional<RelocationPacker> packer_;
  std::optional<Candidate> best_;
};

}  // namespace

Waves BookBestWaves(const PackingInput& input, const std::vector<int>& order,
                    const std::vector<int>& oversized, Schedule& schedule) {
  std::optional<MoveOptimizer> optimizer;
  if (input.summary.has_feasible_move) {
    optimizer.emplace(input, order, oversized);
    if (optimizer->TryLowerBound()) return optimizer->TakeBest(schedule);
  }
  Waves waves = PackCordonedUnitsLast(input, order);
  if (optimizer && (waves.size() > 1 || !oversized.empty()))
    optimizer->ImproveWaves(waves);
  BookWaves(input, waves, input.from, schedule.units, schedule.timeline);
  if (optimizer && optimizer->IsBetterThan(ComputeScore(input, schedule.units)))
    return optimizer->TakeBest(schedule);
  return waves;
}

}  // namespace hostwave
