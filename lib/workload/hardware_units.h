#ifndef HOSTWAVE_LIB_WORKLOAD_HARDWARE_UNITS_H_
#define HOSTWAVE_LIB_WORKLOAD_HARDWARE_UNITS_H_

#include <algorithm>
#include <string>
#include <vector>

#include "hostwave/fleet.h"
#include "policy/rules.h"

namespace hostwave {

// The nodes that share a lifecycle with `node`, itself included, sorted by
// name: a multi-host TPU pool, an NVLink domain, a sub-block with grouped
// maintenance, a unit that the policy declares, or the union of overlapping
// ones.
std::vector<NodeId> FindHardwareUnit(const Fleet& fleet, const Rules& rules,
                                     NodeId node);

// Whether `nodes` are at least two, and all in one hardware unit.
bool IsSingleUnit(const Fleet& fleet, const Rules& rules,
                  absl::Span<const NodeId> nodes);

// The first hardware group of `node`, such as "TPU slice tpu-a"; empty if none.
std::string DescribeHardwareUnit(const Fleet& fleet, const Rules& rules,
                                 NodeId node);

// Whether the node's maintenance is started by its sub-block, through Compute
// Engine, and not by the label.
bool IsGrouped(const Fleet& fleet, const Node& node);

// The node's sub-block as Compute Engine describes it; null if it does not.
const Reservation::SubBlock* FindSubBlock(const Fleet& fleet, const Node& node);

// Takes any container of NodeIds.
template <typename Nodes>
void SortByName(const Fleet& fleet, Nodes& nodes) {
  const auto name = [&](NodeId id) -> const std::string& {
    return fleet.node(id).name;
  };
  // The API server lists nodes by name.
  if (std::ranges::is_sorted(nodes, {}, name)) return;
  std::ranges::sort(nodes, {}, name);
}

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_WORKLOAD_HARDWARE_UNITS_H_
