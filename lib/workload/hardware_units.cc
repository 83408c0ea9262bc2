#include "workload/hardware_units.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "hostwave/select.h"
#include "model/hardware.h"

namespace hostwave {
namespace {

struct HardwareGroup {
  std::string name;
  absl::Span<const NodeId> members;
  // If not empty, the members are its matches, which are slow to list.
  std::string selector;
};

// The groups whose members share a lifecycle with `node`.
std::vector<HardwareGroup> ListHardwareGroups(const Fleet& fleet,
                                              const Rules& rules,
                                              const Node& node) {
  const Hardware& hardware = node.hardware;
  std::vector<HardwareGroup> groups;
  if (hardware.multi_host_tpu)
    groups.push_back(
        {"TPU slice " + hardware.pool, fleet.NodesInPool(hardware.pool)});
  if (!hardware.domain.empty()) {
    const bool is_tpu = hardware.accelerator_kind == AcceleratorKind::kTpu;
    groups.push_back(
        {(is_tpu ? "TPU domain " : "NVLink domain ") + hardware.domain,
         fleet.NodesInDomain(hardware.domain)});
  }
  if (IsGrouped(fleet, node))
    groups.push_back({"sub-block " + hardware.sub_block,
                      fleet.NodesInSubBlock(hardware.sub_block)});
  for (const std::string& key : rules.policy().unit_labels()) {
    const absl::string_view value = node.labels.Get(key);
    if (value.empty()) continue;
    const std::string selector = absl::StrCat(key, "=", value);
    groups.push_back({.name = "unit " + selector, .selector = selector});
  }
  return groups;
}

}  // namespace

std::vector<NodeId> FindHardwareUnit(const Fleet& fleet, const Rules& rules,
                                     NodeId node) {
  std::vector<NodeId> unit = {node};
  absl::flat_hash_set<NodeId> added_nodes;
  absl::flat_hash_set<std::string> visited_groups;
  const auto add_members = [&](absl::Span<const NodeId> members) {
    for (const NodeId id : members) {
      if (id != node && added_nodes.insert(id).second) unit.push_back(id);
    }
  };
  for (size_t next = 0; next < unit.size(); ++next) {
    for (auto& group :
         ListHardwareGroups(fleet, rules, fleet.node(unit[next]))) {
      if (!visited_groups.insert(std::move(group.name)).second) continue;
      add_members(group.members);
      if (group.selector.empty()) continue;
      if (const auto query = NodeQuery::Selector(group.selector); query.ok())
        add_members(query->Run(fleet).ids());
    }
  }
  SortByName(fleet, unit);
  return unit;
}

bool IsSingleUnit(const Fleet& fleet, const Rules& rules,
                  absl::Span<const NodeId> nodes) {
  if (nodes.size() < 2) return false;
  NodeSet unit;
  for (const NodeId node : FindHardwareUnit(fleet, rules, nodes[0]))
    unit.Insert(node);
  return std::ranges::all_of(nodes,
                             [&](NodeId node) { return unit.Contains(node); });
}

std::string DescribeHardwareUnit(const Fleet& fleet, const Rules& rules,
                                 NodeId node) {
  const auto groups = ListHardwareGroups(fleet, rules, fleet.node(node));
  return groups.empty() ? "" : groups[0].name;
}

bool IsGrouped(const Fleet& fleet, const Node& node) {
  const Hardware& hardware = node.hardware;
  if (hardware.sub_block.empty()) return false;
  if (const Reservation* reservation = fleet.ReservationOf(node)) {
    return reservation->grouped;
  }
  return IsAlwaysGroupedMachine(hardware);
}

const Reservation::SubBlock* FindSubBlock(const Fleet& fleet,
                                          const Node& node) {
  const Reservation* reservation = fleet.ReservationOf(node);
  if (reservation == nullptr) return nullptr;
  const auto found =
      std::ranges::find(reservation->sub_blocks, node.hardware.sub_block,
                        &Reservation::SubBlock::id);
  return found == reservation->sub_blocks.end() ? nullptr : &*found;
}

}  // namespace hostwave
