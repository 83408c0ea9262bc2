#include "workload/gang_grouping.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "workload/hardware_units.h"

namespace hostwave {

DisjointSets::DisjointSets(int size) : parent_(size) {
  std::ranges::iota(parent_, 0);
}

int DisjointSets::Find(int member) {
  while (parent_[member] != member) {
    member = parent_[member] = parent_[parent_[member]];
  }
  return member;
}

void DisjointSets::Union(int a, int b) {
  a = Find(a);
  b = Find(b);
  parent_[std::max(a, b)] = std::min(a, b);
}

std::vector<std::vector<int>> DisjointSets::ListSets() {
  std::vector<std::vector<int>> sets;
  std::vector<size_t> indexes(parent_.size());
  for (int member = 0; member < std::ssize(parent_); ++member) {
    const int root = Find(member);
    if (root == member) {
      indexes[root] = sets.size();
      sets.emplace_back();
    }
    sets[indexes[root]].push_back(member);
  }
  return sets;
}

std::vector<std::vector<NodeId>> FindHardwareUnits(
    const Fleet& fleet, const Rules& rules, absl::Span<const NodeId> nodes) {
  std::vector<std::vector<NodeId>> units;
  absl::flat_hash_set<NodeId> seen;
  seen.reserve(nodes.size());
  for (const NodeId node : nodes) {
    if (seen.contains(node)) continue;
    units.push_back(FindHardwareUnit(fleet, rules, node));
    seen.insert(units.back().begin(), units.back().end());
  }
  return units;
}

std::vector<GangId> ListGangsOn(const Fleet& fleet, const Workloads& workloads,
                                absl::Span<const NodeId> nodes) {
  std::vector<GangId> gangs;
  if (workloads.gang_count() == 0) return gangs;
  for (const NodeId node : nodes) {
    for (const auto pods :
         {fleet.PodsOn(node), workloads.GetPinnedPods(node)}) {
      for (const PodId pod : pods) {
        const GangId gang = workloads.pod(pod).gang;
        if (gang == kNone || workloads.pod(pod).terminating) continue;
        if (gangs.empty() || gangs.back() != gang) gangs.push_back(gang);
      }
    }
  }
  std::ranges::sort(gangs);
  gangs.erase(std::unique(gangs.begin(), gangs.end()), gangs.end());
  std::ranges::sort(
      gangs, {}, [&](GangId id) { return std::tie(workloads.gang(id).name); });
  return gangs;
}

std::vector<GangUnits> FindMultiUnitGangs(
    const Fleet& fleet, const Workloads& workloads,
    absl::Span<const absl::Span<const NodeId>> units) {
  std::vector<GangUnits> gangs;
  if (workloads.gang_count() == 0) return gangs;
  absl::flat_hash_map<GangId, size_t> indexes;
  for (int unit = 0; unit < std::ssize(units); ++unit) {
    for (const GangId gang : ListGangsOn(fleet, workloads, units[unit])) {
      const auto [entry, added] = indexes.try_emplace(gang, gangs.size());
      if (added) gangs.push_back({.gang = gang});
      gangs[entry->second].units.push_back(unit);
    }
  }
  std::erase_if(gangs, [](const auto& gang) { return gang.units.size() < 2; });
  return gangs;
}

std::vector<std::vector<int>> GroupUnitsByGang(
    const Workloads& workloads, int unit_count,
    absl::Span<const GangUnits> gangs, bool include_serving) {
  DisjointSets sets(unit_count);
  for (const auto& [gang, units] : gangs) {
    if (!include_serving && workloads.gang(gang).serving) continue;
    for (const int unit : units) sets.Union(units[0], unit);
  }
  return sets.ListSets();
}

}  // namespace hostwave
