#include <algorithm>
#include <functional>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "disruption/refusals.h"
#include "planner/planning_input.h"
#include "planner/stages.h"
#include "planner/unit.h"
#include "workload/gang_grouping.h"

namespace hostwave {
namespace {

// Merging gang by gang stops at this size, so that the cost of a chain of gangs
// through the entire fleet stays linear.
constexpr size_t kMaxChainNodes = 256;

class GangMerger {
 public:
  GangMerger(const PlanningInput& input, UnitSet& unit_set)
      : input_(input), unit_set_(unit_set) {}

  void Run(const std::vector<GangUnits>& gangs) {
    std::vector<GangUnits> groups = SplitByFixedTime(gangs);
    std::ranges::stable_partition(groups, [&](const GangUnits& group) {
      return !input_.workloads.gang(group.gang).serving;
    });
    const auto group_units =
        std::bind_front(GroupUnitsByGang, std::cref(input_.workloads),
                        static_cast<int>(units_.size()));
    for (const auto& set : group_units(groups, /*include_serving=*/true))
      TryMerge(set);
    for (const auto& set : group_units(groups, /*include_serving=*/false))
      TryMerge(set, /*may_move=*/true);
    for (const GangUnits& group : groups) {
      TryMerge(group.units, /*may_move=*/false,
               kMaxChainNodes + 2 * group.units.size());
    }
    // A unit that can be rescheduled must not go down before the canary.
    if (input_.overrides.may_defer && input_.policy.canary_nodes() == 0) {
      for (const auto& set : group_units(gangs, /*include_serving=*/false))
        DeferToFixedEvent(set);
    }
    std::vector<Unit> roots;
    for (int index = 0; index < std::ssize(units_); ++index) {
      if (sets_.Find(index) == index) roots.push_back(std::move(units_[index]));
    }
    units_ = std::move(roots);
  }

 private:
  // Merges the reschedulable units of `set` into its earliest fixed unit, if
  // they can all be maintained at that unit's time.
  void DeferToFixedEvent(const std::vector<int>& set) {
    std::vector<int> parts;
    std::optional<int> earliest;
    for (const int unit : FindRoots(set)) {
      if (!units_[unit].is_fixed) {
        parts.push_back(unit);
      } else if (!earliest || units_[unit].due < units_[*earliest].due) {
        earliest = unit;
      }
    }
    if (!earliest || parts.empty()) return;
    parts.push_back(*earliest);
    Unit merged = MergeUnits(input_.fleet, units_, parts);
    MeasureUnit(input_, unit_set_.exemptions, merged);
    const Calendar& calendar = input_.calendar;
    if (merged.due < units_[*earliest].due || MissesDueTime(merged) ||
        merged.start < calendar.start() || MissesDeadline(input_, merged) ||
        calendar.FindNextFit(merged.start, merged.duration()) != merged.start ||
        !unit_set_.exemptions.ListAwaited(input_, merged.nodes).empty()) {
      return;
    }
    unit_set_.has_deferred_units |= TryMerge(parts);
  }

  // The distinct roots of `units`, in ascending order.
  std::vector<int> FindRoots(std::vector<int> units) {
    for (int& unit : units) unit = sets_.Find(unit);
    std::ranges::sort(units);
    units.erase(std::ranges::unique(units).begin(), units.end());
    return units;
  }

  // Splits each gang's units by the time of their fixed event, if they have
  // one.
  std::vector<GangUnits> SplitByFixedTime(std::vector<GangUnits> gangs) const {
    const auto get_time = [&](int unit) {
      return units_[unit].is_fixed ? units_[unit].due : absl::InfiniteFuture();
    };
    const auto is_same_time = [&](int a, int b) {
      return get_time(a) == get_time(b);
    };
    std::vector<GangUnits> groups;
    for (auto& [gang, units] : gangs) {
      std::ranges::stable_sort(units, {}, get_time);
      for (const auto chunk : units | std::views::chunk_by(is_same_time))
        groups.push_back({gang, {chunk.begin(), chunk.end()}});
    }
    return groups;
  }

  // Returns true if it merged `parts`.
  bool TryMerge(std::vector<int> parts, bool may_move = false,
                size_t max_nodes = SIZE_MAX) {
    parts = FindRoots(std::move(parts));
    size_t node_count = 0;
    for (const int part : parts) node_count += units_[part].nodes.size();
    if (parts.size() < 2 || node_count > max_nodes) return false;

    Unit merged = MergeUnits(input_.fleet, units_, parts);
    PodExemptions& exemptions = unit_set_.exemptions;
    const Demand demand =
        input_.budgets.ComputeDemand(merged.nodes, exemptions.pods());
    if (FindExcess(input_.budgets, demand)) {
      if (!may_move || merged.is_fixed) return false;
      const auto moves = PlanUnitMoves(input_, exemptions, merged.nodes, demand,
                                       unit_set_.capacity);
      if (!moves) return false;
      exemptions.AddMoves(*moves);
    }
    for (const int part : parts) sets_.Union(parts[0], part);
    units_[parts[0]] = std::move(merged);
    return true;
  }

  const PlanningInput& input_;
  UnitSet& unit_set_;
  // A merged unit is stored at the root of its set, which is the lowest index.
  std::vector<Unit>& units_ = unit_set_.units;
  DisjointSets sets_{static_cast<int>(units_.size())};
};

}  // namespace

void MergeUnitsByGang(const PlanningInput& input, UnitSet& unit_set) {
  const std::vector<GangUnits> gangs =
      ListMultiUnitGangs(input, unit_set.units);
  if (!gangs.empty()) GangMerger(input, unit_set).Run(gangs);
}

}  // namespace hostwave
