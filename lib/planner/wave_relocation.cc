#include "planner/wave_relocation.h"

#include <algorithm>
#include <climits>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "planner/waves.h"

namespace hostwave {
namespace {

// A wave stops looking for units to advance after this many failures.
constexpr int kMaxFailuresPerWave = 256;

// Calls `visit` with each pod whose move would lower the unit's demand, and
// with that pod's demand.
template <typename Visit>
void ForEachMovablePod(const WaveInput& input, const Unit& unit, Visit visit) {
  for (const PodId pod : input.PodsOn(unit.nodes)) {
    if (!CanMove(input.budgets, pod) || input.exemptions.Contains(pod))
      continue;
    const Demand pod_demand = input.budgets.ComputeDemand(pod);
    if (!pod_demand.empty() && input.timeline.IsWithinAllowances(pod_demand))
      visit(pod, pod_demand);
  }
}

// Does not erase entries that become zero.
void Subtract(Demand& demand, const Demand& part) {
  for (const auto [budget, amount] : part) {
    std::ranges::lower_bound(demand, budget, {}, &BudgetDemand::budget)
        ->amount -= amount;
  }
}

// Every move has a cost, even that of a pod which requests no accelerator.
int GetMoveSize(int pod_size) { return std::max(1, pod_size); }

// A cordoned unit may accept no pod afterwards, so it goes as late as possible.
bool IsCordoned(const WaveInput& input, const Unit& unit) {
  return std::ranges::any_of(
      unit.nodes, [&](NodeId node) { return input.fleet.node(node).cordoned; });
}

class WaveSimulator {
 public:
  WaveSimulator(const WaveInput& input, std::vector<Unit>& units)
      : input_(input),
        units_(units),
        capacity_(input.capacity),
        moved_pods_(input.exemptions.pods()),
        load_(input.allowances.size()) {
    for (const PodId id : input.fleet.pods()) {
      if (input.fleet.NodeOf(id)) continue;
      const Pod& pod = input.fleet.pod(id);
      if (pod.node.empty() && !pod.finished()) unscheduled_.push_back(id);
    }
    SortPods(input.fleet, unscheduled_);
  }

  void BeginWave() {
    for (const int index : wave_) {
      const Unit& unit = units_[index];
      for (const BudgetDemand& entry : unit.demand) load_[entry.budget] = 0;
      if (!ProvidesCapacity(unit)) continue;
      for (const NodeId node : unit.nodes)
        capacity_.Set(node,
                      ComputeFreeCapacity(input_.budgets, node, moved_pods_));
    }
    wave_.clear();
    // Pending pods take free capacity before moved pods do.
    std::erase_if(unscheduled_, [&](PodId pod) {
      return capacity_.Allocate(input_.fleet.pod(pod)).has_value();
    });
  }

  // Adds the unit to the wave if it fits the budgets, with moves if necessary.
  bool TryAdd(int index) {
    Unit& unit = units_[index];
    const auto get_allowance = [&](BudgetId id) {
      return input_.allowances[id];
    };
    const auto get_slack = [&](BudgetId id) {
      return get_allowance(id) - load_[id];
    };
    bool is_over_budget = false;
    for (const auto [budget, amount] : unit.demand) {
      if (amount <= get_slack(budget)) continue;
      if (input_.budgets[budget].counts_nodes()) return false;
      is_over_budget = true;
    }
    if (is_over_budget) {
      const auto moves =
          PlanRelocations(input_.budgets, unit.nodes, input_.exemptions.pods(),
                          get_allowance, get_slack, capacity_, unit.demand);
      if (!moves) return false;
      for (const PodMove& move : *moves) RecordMove(unit, move);
    }
    Add(index);
    return true;
  }

  // Moves the pods by which each wave exceeds its budgets, and stops at the
  // first
  // wave that lacks the capacity. `unmovable` is the part of each unit's demand
  // that must stay: all of it, or ComputeUnmovableDemand. Those parts must fit.
  std::optional<Shortage> FindMoves(const Waves& waves,
                                    const std::vector<Demand>& unmovable) {
    for (int wave = 0; wave < std::ssize(waves); ++wave) {
      BeginWave();
      std::vector<int> sizes = AddAll(waves[wave], unmovable);
      if (!sizes.empty()) return Shortage{wave, std::move(sizes)};
    }
    return std::nullopt;
  }

  const std::vector<int>& wave() const { return wave_; }

 private:
  // By descending size, since small pods fit into what large ones leave.
  using PodsToMove =
      std::map<int, std::vector<std::pair<PodId, Unit*>>, std::greater<>>;

  // Adds all units of `wave`, moves the pods that exceed the budgets, and
  // returns the sizes of those that fit on no node.
  std::vector<int> AddAll(const std::vector<int>& wave,
                          const std::vector<Demand>& unmovable) {
    for (const int index : wave) Add(index);
    // Units that can be emptied come first, since their capacity then fits any
    // pod.
    PodsToMove to_move;
    std::vector<int> others;
    for (const int index : wave) {
      Unit& unit = units_[index];
      if (unit.demand == unmovable[index]) continue;
      const bool can_empty =
          std::ranges::all_of(unit.demand, [&](BudgetDemand entry) {
            return entry.amount - GetAmount(unmovable[index], entry.budget) <=
                   GetExcess(entry);
          });
      can_empty ? ChoosePodsToMove(unit, to_move) : others.push_back(index);
    }
    for (const int index : others) ChoosePodsToMove(units_[index], to_move);

    std::vector<int> unplaced_sizes;
    for (const auto& [size, pods] : to_move) {
      for (const auto& [pod, unit] : pods) {
        const std::optional<NodeId> to =
            capacity_.Allocate(input_.fleet.pod(pod));
        to ? RecordMove(*unit, {pod, *to})
           : unplaced_sizes.push_back(GetMoveSize(size));
      }
    }
    return unplaced_sizes;
  }

  // By how much the wave exceeds the allowance of the budget of `entry`.
  int GetExcess(const BudgetDemand& entry) const {
    return std::max(0, load_[entry.budget] - input_.allowances[entry.budget]);
  }

  bool ExceedsBudget(const Demand& demand) const {
    return std::ranges::any_of(demand, [&](const BudgetDemand& entry) {
      return GetExcess(entry) > 0;
    });
  }

  void Add(int index) {
    for (const auto [id, amount] : units_[index].demand) load_[id] += amount;
    wave_.push_back(index);
  }

  void RecordMove(Unit& unit, const PodMove& move) {
    moved_pods_.insert(move.pod);
    unit.moves.push_back(move);
  }

  // Chooses pods of `unit` to move, as long as the wave exceeds their budgets.
  void ChoosePodsToMove(Unit& unit, PodsToMove& to_move) {
    if (!ExceedsBudget(unit.demand)) return;
    std::vector<PodId> pods;
    ForEachMovablePod(input_, unit, [&](PodId pod, const Demand& pod_demand) {
      if (ExceedsBudget(pod_demand)) pods.push_back(pod);
    });
    SortPods(input_.fleet, pods);
    for (const PodId pod : pods) {
      const Demand pod_demand = input_.budgets.ComputeDemand(pod);
      if (!ExceedsBudget(pod_demand)) continue;
      Subtract(unit.demand, pod_demand);
      for (const auto [id, amount] : pod_demand) load_[id] -= amount;
      to_move[input_.workloads.pod(pod).requests.accelerators()].emplace_back(
          pod, &unit);
    }
    NormalizeDemand(unit.demand);
  }

  const WaveInput& input_;
  std::vector<Unit>& units_;
  CapacityIndex capacity_;
  PodSet moved_pods_;
  std::vector<PodId> unscheduled_;
  std::vector<int> load_;  // By budget.
  std::vector<int> wave_;
};

}  // namespace

RelocationSummary SummarizeRelocations(const WaveInput& input) {
  const Fleet& fleet = input.fleet;
  const BudgetTracker& budgets = input.budgets;
  RelocationSummary summary;
  summary.movable_pods.resize(budgets.size());
  summary.unit_capacity.resize(input.units.size());
  const std::vector<int> unit_of = IndexUnitsByNode(fleet, input.units);
  CapacitySummary total;
  for (const NodeId node : fleet.nodes().ids()) {
    const std::optional<Resources> free =
        ComputeFreeCapacity(budgets, node, input.exemptions.pods());
    if (!free) continue;
    const int accelerators = std::max(0, free->accelerators());
    const CapacitySummary capacity = {.blocks = ToBlocks(accelerators),
                                      .max_per_node = accelerators,
                                      .has_node = true};
    const int unit = unit_of[node];
    (unit == kNone ? summary.other_capacity : summary.unit_capacity[unit])
        .Add(capacity);
    total.Add(capacity);
  }
  for (const PodId pod : fleet.pods()) {
    const std::optional<NodeId> node = fleet.NodeOf(pod);
    if (!node || unit_of[*node] == kNone || !CanMove(budgets, pod) ||
        input.exemptions.Contains(pod)) {
      continue;
    }
    const int size = input.workloads.pod(pod).requests.accelerators();
    const auto pod_budgets = budgets.GetPodBudgets(pod);
    for (const BudgetId budget : pod_budgets) {
      // One move lowers the demand on all budgets of the pod, so they share its
      // cost.
      const int64_t cost =
          size * RelocationSummary::kCostScale / std::ssize(pod_budgets);
      RelocationSummary::MovablePods& movable_pods =
          summary.movable_pods[budget];
      const bool is_first = movable_pods.count++ == 0;
      movable_pods.min_size =
          is_first ? size : std::min(movable_pods.min_size, size);
      movable_pods.cost = is_first ? cost : std::min(movable_pods.cost, cost);
    }
  }
  summary.has_feasible_move =
      std::ranges::any_of(summary.movable_pods, [&](const auto& movable_pods) {
        return movable_pods.count > 0 &&
               total.GetMaxPodCount(movable_pods.min_size) > 0;
      });
  return summary;
}

Waves AdvanceUnits(const WaveInput& input, const Waves& waves,
                   const std::vector<int>& oversized,
                   std::vector<Unit>& units) {
  std::list<int> oversized_queue(oversized.begin(), oversized.end());
  std::list<int> later_queue;
  for (const int unit : std::views::join(waves)) {
    if (!input.units[unit].is_parallel()) later_queue.push_back(unit);
  }
  std::vector<bool> is_assigned(units.size());
  WaveSimulator simulator(input, units);
  const auto add_from = [&](std::list<int>& queue, int failures_left) {
    for (auto unit = queue.begin(); unit != queue.end() && failures_left > 0;) {
      if (is_assigned[*unit] || simulator.TryAdd(*unit)) {
        is_assigned[*unit] = true;
        unit = queue.erase(unit);
      } else {
        ++unit;
        --failures_left;
      }
    }
  };
  Waves result;
  for (size_t wave = 0;; ++wave) {
    simulator.BeginWave();
    const bool is_extra_wave = wave >= waves.size();
    for (const int unit : is_extra_wave ? std::vector<int>() : waves[wave]) {
      if (!is_assigned[unit]) is_assigned[unit] = simulator.TryAdd(unit);
    }
    add_from(oversized_queue, is_extra_wave ? INT_MAX : kMaxFailuresPerWave);
    add_from(later_queue, kMaxFailuresPerWave);
    result.push_back(simulator.wave());
    if (is_extra_wave && result.back().empty()) return result;
  }
}

Demand ComputeUnmovableDemand(const WaveInput& input, const Unit& unit) {
  Demand demand = unit.demand;
  ForEachMovablePod(input, unit, [&](PodId, const Demand& pod_demand) {
    Subtract(demand, pod_demand);
  });
  NormalizeDemand(demand);
  return demand;
}

RelocationPacker::RelocationPacker(const PackingInput& input,
                                   const std::vector<int>& order,
                                   const std::vector<int64_t>& first_wave_gains)
    : input_(input), unmovable_(input.units.size()) {
  absl::Duration longest;
  for (const Unit& unit : input.units) {
    if (!unit.is_fixed) longest = std::max(longest, unit.duration());
  }
  const std::vector<absl::Time> starts =
      ListWaveStarts(input.calendar, input.from, longest,
                     absl::InfiniteFuture(), kMaxRelocationWaves);
  std::vector<int> ranks(input.units.size(), kNone);
  for (int rank = 0; rank < std::ssize(order); ++rank)
    ranks[order[rank]] = rank;
  problem_.items.reserve(order.size());
  // Iterates in memory order, which is also that of their nodes and pods.
  for (int index = 0; index < std::ssize(ranks); ++index) {
    if (ranks[index] == kNone) continue;
    const Unit& unit = input.units[index];
    units_.push_back(index);
    unmovable_[index] =
        unit.is_parallel() ? unit.demand : ComputeUnmovableDemand(input, unit);
    RelocationProblem::Item& item = problem_.items.emplace_back();
    if (ProvidesCapacity(unit))
      item.capacity = input.summary.unit_capacity[index].blocks;
    if (IsCordoned(input, unit)) item.first_wave = INT_MAX;
    // Ending before the due time leaves hours of margin for the moves of all
    // waves.
    item.last_wave = unit.is_parallel()
                         ? 0
                         : FindLastWave(starts, unit.due - unit.duration());
    item.gain = first_wave_gains[index];
    item.rank = ranks[index];
  }
  AddBudgets();
  for (const int free : input.capacity.ListFreeAccelerators())
    AddBlocks(problem_.initial_capacity, ToBlocks(free));
}

// Each budget is in the problem up to twice: for its total demand, and for the
// unmovable part. They are sorted by name, so that the order of the input
// cannot affect the search.
void RelocationPacker::AddBudgets() {
  struct Part {
    int64_t total = 0;
    int index = kNone;
  };
  std::vector<Part> all(input_.allowances.size());
  std::vector<Part> unmovable(all.size());
  for (const int unit : units_) {
    for (const auto [id, amount] : input_.units[unit].demand)
      all[id].total += amount;
    for (const auto [id, amount] : unmovable_[unit])
      unmovable[id].total += amount;
  }
  std::vector<BudgetId> binding;
  for (BudgetId id = 0; id < std::ssize(all); ++id) {
    if (all[id].total > std::max(0, input_.allowances[id]))
      binding.push_back(id);
  }
  input_.SortBudgetsByName(binding);
  for (const BudgetId id : binding) {
    const auto add = [&](Part& part, int pod_size) {
      part.index = static_cast<int>(problem_.budgets.size());
      problem_.budgets.push_back({input_.allowances[id], pod_size});
    };
    if (all[id].total > unmovable[id].total)
      add(all[id], GetMoveSize(input_.summary.movable_pods[id].min_size));
    if (unmovable[id].total > input_.allowances[id])
      add(unmovable[id], RelocationProblem::kUnmovable);
  }
  for (size_t i = 0; i < units_.size(); ++i) {
    Demand& demand = problem_.items[i].demand;
    const auto add_demand = [&](const Demand& from,
                                const std::vector<Part>& parts) {
      for (const auto [id, amount] : from) {
        if (parts[id].index != kNone)
          demand.push_back({parts[id].index, amount});
      }
    };
    add_demand(input_.units[units_[i]].demand, all);
    add_demand(unmovable_[units_[i]], unmovable);
    NormalizeDemand(demand);
  }
}

std::optional<Waves> RelocationPacker::Pack(int count,
                                            std::vector<Unit>& units) const {
  Waves waves;
  const auto find_shortage = [&](const std::vector<int>& wave_of) {
    waves.assign(count, {});
    for (size_t i = 0; i < units_.size(); ++i)
      waves[wave_of[i]].push_back(units_[i]);
    auto shortage = WaveSimulator(input_, units).FindMoves(waves, unmovable_);
    if (!shortage) return shortage;
    for (const int unit : units_) {
      units[unit].demand = input_.units[unit].demand;
      units[unit].moves = input_.units[unit].moves;
    }
    return shortage;
  };
  if (!SearchRelocations(problem_, count, find_shortage)) return std::nullopt;
  return waves;
}

}  // namespace hostwave
