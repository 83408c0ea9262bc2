#ifndef HOSTWAVE_LIB_WORKLOAD_GANG_GROUPING_H_
#define HOSTWAVE_LIB_WORKLOAD_GANG_GROUPING_H_

#include <vector>

#include "absl/types/span.h"
#include "hostwave/fleet.h"
#include "policy/rules.h"
#include "workload/workloads.h"

namespace hostwave {

// Union-find over 0 to size - 1. A set's root is its lowest member.
class DisjointSets {
 public:
  explicit DisjointSets(int size);

  int Find(int member);
  void Union(int a, int b);
  // The sets, sorted by root, each in ascending order.
  std::vector<std::vector<int>> ListSets();

 private:
  std::vector<int> parent_;
};

// The hardware units of `nodes`, in order of first appearance.
std::vector<std::vector<NodeId>> FindHardwareUnits(
    const Fleet& fleet, const Rules& rules, absl::Span<const NodeId> nodes);

// The gangs with a non-terminating pod on or pinned to `nodes`, sorted by name.
std::vector<GangId> ListGangsOn(const Fleet& fleet, const Workloads& workloads,
                                absl::Span<const NodeId> nodes);

// A gang, and the indexes of the units that it runs on.
struct GangUnits {
  GangId gang;
  std::vector<int> units;
};

// Every gang that runs on more than one of `units`, in the order of the units.
std::vector<GangUnits> FindMultiUnitGangs(
    const Fleet& fleet, const Workloads& workloads,
    absl::Span<const absl::Span<const NodeId>> units);

// The connected components of `unit_count` units, which `gangs` connect.
// Serving gangs are ignored unless `include_serving`.
std::vector<std::vector<int>> GroupUnitsByGang(
    const Workloads& workloads, int unit_count,
    absl::Span<const GangUnits> gangs, bool include_serving);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_WORKLOAD_GANG_GROUPING_H_
