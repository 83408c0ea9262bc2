#include "support/round_monitor.h"

#include <algorithm>

#include "base/version.h"
#include "workload/host_state.h"

namespace hostwave::test {

void RoundMonitor::OnUpgrade(const std::string& name, const std::string& pool,
                             const std::string& version, int width,
                             const std::set<std::string>& listed_nodes) {
  const Fleet& fleet = simulator_.fleet();
  Operation operation{.request_time = simulator_.now(),
                      .has_node_list = !listed_nodes.empty()};
  std::map<std::string, int> zone_sizes;
  bool in_service = false;
  for (const NodeId id : fleet.NodesInPool(pool)) {
    const Node& node = fleet.node(id);
    if (HasVersion(node.version, version) || listed_nodes.contains(node.name))
      continue;
    operation.old_node_uids.insert(node.uid);
    const int zone_size = ++zone_sizes[node.hardware.zone];
    if (node.hardware.multi_host_tpu) width = zone_size;
    in_service |= node.held_by.empty();
  }
  if (!in_service) return;
  operation.round_size = std::min(width, zone_sizes.begin()->second);
  operations_.try_emplace(name, std::move(operation));
}

void RoundMonitor::OnOperationEnd(const std::string& name) {
  const auto entry = operations_.find(name);
  if (entry == operations_.end() || std::exchange(entry->second.ended, true))
    return;
  Operation& operation = entry->second;
  for (const NodeId id : simulator_.fleet().nodes().ids())
    operation.old_node_uids.erase(simulator_.fleet().node(id).uid);
  if (std::ssize(operation.old_node_uids) <= operation.round_size) return;
  // The simulator begins within a minute, and takes 0.8 to 1 `upgrade_round`.
  // With a list, it may spend one round on a listed node first.
  const absl::Time earliest_end = operation.request_time + 0.8 * upgrade_round_;
  const absl::Time latest_end =
      operation.request_time +
      (operation.has_node_list ? 2 : 1) * upgrade_round_ + absl::Minutes(1);
  const bool in_gap = std::ranges::any_of(gaps_, [&](const auto& gap) {
    return gap.first <= latest_end && gap.second >= earliest_end;
  });
  (in_gap ? has_long_gap_ : has_missed_cancel_) = true;
}

}  // namespace hostwave::test
