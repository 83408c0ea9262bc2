#include "runner/splitting.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <ranges>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "runner/records.h"
#include "runner/unit_queries.h"
#include "workload/gang_grouping.h"

namespace hostwave::run {
namespace {

using Nodes = std::vector<NodeId>;

// The sets of nodes that must go down together: each pool that the unit
// upgrades in one operation, and each hardware unit outside those.
std::vector<Nodes> ListAtomicParts(const Context& context,
                                   const UnitState& unit) {
  const Fleet& fleet = context.fleet();
  const std::vector<Nodes> hardware_units = FindHardwareUnits(
      fleet, context.ledger().rules(), ListNodes(fleet, unit));
  const auto get_pool = [&](NodeId id) { return fleet.node(id).hardware.pool; };
  DisjointSets sets(static_cast<int>(hardware_units.size()));
  for (const v1::UpgradeProgress& state : unit.record().upgrades()) {
    if (IsPerNode(state)) continue;
    std::optional<int> first;
    for (const auto& [index, nodes] : std::views::enumerate(hardware_units)) {
      if (!std::ranges::contains(nodes, state.upgrade().pool(), get_pool))
        continue;
      first = first.value_or(index);
      sets.Union(*first, index);
    }
  }
  std::vector<Nodes> parts;
  for (const std::vector<int>& set : sets.ListSets()) {
    Nodes& part = parts.emplace_back();
    for (int index : set) part.append_range(hardware_units[index]);
  }
  return parts;
}

// Moves `nodes`, and the upgrades of their pools, from `source` to a new unit.
void SplitOff(const Context& context, UnitState& source, const Nodes& nodes) {
  absl::flat_hash_set<absl::string_view> names, pools;
  for (NodeId node : nodes) {
    names.insert(context.fleet().node(node).name);
    pools.insert(context.fleet().node(node).hardware.pool);
  }
  UnitState& part = context.units.AddCopy(source);
  v1::Unit& source_record = context.units.Mutate(source);
  v1::Unit& record = context.units.Mutate(part);
  const auto is_moved = [&](const v1::NodeProgress& node) {
    return names.contains(node.name());
  };
  EraseIf(*source_record.mutable_nodes(), is_moved);
  EraseIf(*record.mutable_nodes(), std::not_fn(is_moved));
  EraseIf(*source_record.mutable_upgrades(), [&](const auto& state) {
    return pools.contains(state.upgrade().pool()) && !IsPerNode(state);
  });
  EraseIf(*record.mutable_upgrades(), [&](const auto& state) {
    return !pools.contains(state.upgrade().pool());
  });
  record.clear_reverted_suspensions();
  if (record.part_of().empty()) record.set_part_of(source.id());
  record.set_id(absl::StrCat(record.part_of(), "+", record.nodes(0).name()));
  record.set_pool(context.fleet().node(nodes[0]).hardware.pool);
  for (const v1::NodeProgress& node : record.nodes())
    context.units.ReindexNode(node.name(), source, part);
  context.jobs.LoadHolds(part);
  context.queue.Enqueue(part.index);
}

}  // namespace

bool TrySplitUnit(const Context& context, UnitState& unit) {
  const std::vector<Nodes> parts = ListAtomicParts(context, unit);
  const auto can_start = [&](const Nodes& nodes) {
    return context.ledger()
        .Check(nodes, LiveLedger::MoveScope::kAny)
        .admitted();
  };
  if (parts.size() < 2 || std::ranges::none_of(parts, can_start)) return false;
  context.events.Emit(
      unit, v1::RunEvent::NOTE,
      absl::StrCat(
          "split into ", FormatCount(parts.size(), "unit"),
          ", since the budgets no longer let its nodes go down together"));
  for (const Nodes& nodes : parts | std::views::drop(1))
    SplitOff(context, unit, nodes);
  context.queue.Enqueue(unit.index);
  return true;
}

}  // namespace hostwave::run
