#ifndef HOSTWAVE_LIB_RUNNER_UNIT_QUERIES_H_
#define HOSTWAVE_LIB_RUNNER_UNIT_QUERIES_H_

#include <optional>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "runner/context.h"

// What a unit contains and needs, and when, in the cluster's current state.

namespace hostwave::run {

using BudgetUsages = std::vector<LiveLedger::BudgetUsage>;

// A node of a unit that exists in the fleet.
struct UnitNode {
  int index;  // In v1::Unit::nodes.
  const v1::NodeProgress& baseline;
  NodeId id;
  const Node& node;
};

// Both skip the nodes that do not exist.
std::vector<NodeId> ListNodes(const Fleet& fleet, const UnitState& unit);
std::vector<UnitNode> ListUnitNodes(const Fleet& fleet, const UnitState& unit);

// A single-pass range of the ids of the pods on `nodes`.
inline auto ViewPods(const Fleet& fleet, std::vector<NodeId> nodes) {
  return std::move(nodes) | std::views::transform([&fleet](NodeId id) {
           return fleet.PodsOn(id);
         }) |
         std::views::join;
}

// The `nodes` that are in the upgrade's pool and lack its version.
std::vector<NodeId> FilterOldNodes(const Fleet& fleet,
                                   absl::Span<const NodeId> nodes,
                                   const v1::Upgrade& upgrade);
// The nodes of the upgrade's pool; for a unit in service, only the old ones.
std::vector<NodeId> ListPoolNodesToDisrupt(const Fleet& fleet,
                                           const UnitState& unit,
                                           const v1::Upgrade& upgrade);
// The unit's nodes; for a unit in service, all old nodes of its pool instead.
std::vector<NodeId> ListNodesToDisrupt(const Fleet& fleet,
                                       const UnitState& unit);
// A pod on those nodes that GKE must not evict, or null.
const Pod* FindPodLostByUpgrade(const Context& context, const UnitState& unit);
// Whether `unit` drains the whole hardware unit of `member`. As in the plan,
// maintenance and a per-node upgrade do, and a whole pool's upgrade does not.
bool DrainsHardwareUnit(const UnitState& unit, const UnitNode& member);
// Adds the nodes that have joined the unit's hardware or pools since the plan.
void AddNewNodes(const Context& context, UnitState& unit);

bool NeedsUpgrade(const Fleet& fleet, const UnitState& unit,
                  const v1::UpgradeProgress& state);
bool NeedsUpgrade(const Fleet& fleet, const UnitState& unit);
// False for a multi-host slice, which GKE re-creates in one step whatever the
// surge settings.
bool SurgesNodeByNode(const Fleet& fleet, const UnitState& unit);

// The maintenance events of the nodes that a unit maintains.
struct MaintenanceEvents {
  bool any() const { return is_pending || has_begun; }

  bool is_pending = false;
  bool has_begun = false;
  bool is_fixed = false;  // A pending event cannot be triggered.
  absl::Time due = absl::InfiniteFuture();
};
MaintenanceEvents SummarizeEvents(const Fleet& fleet, const UnitState& unit);
// Why a sub-block of the unit may not be triggered; absent if all may.
std::optional<std::string> FindSubBlockBlocker(const Fleet& fleet,
                                               const UnitState& unit);

struct StartTime {
  absl::Time time;         // InfiniteFuture if the unit can never start.
  bool is_forced = false;  // Set by Google's start time, not by the calendar.
};
// When the unit may begin an outage of `duration`, at `earliest` or later.
StartTime ComputeStartTime(const Context& context, const UnitState& unit,
                           const MaintenanceEvents& events, absl::Time earliest,
                           absl::Duration duration);
absl::Duration GetMaxGracePeriod(const Fleet& fleet, const UnitState& unit);
// How long a stopped pod's replacement takes to serve: `move` plus `warm_up`.
absl::Duration GetRecoveryTime(const v1::Policy& policy);

// The budget usage of `nodes`: of the worst `width` of them if the unit surges
// node by node, and otherwise of all.
BudgetUsages ComputeUnitUsage(const Context& context, const UnitState& unit,
                              absl::Span<const NodeId> nodes, int width);
// The same for a round of a stepped surge, in which GKE picks any old nodes.
BudgetUsages ComputeRoundUsage(const Context& context, const UnitState& unit,
                               int width);
// The first usage that exceeds its budget, or null.
const LiveLedger::BudgetUsage* FindExceeded(const BudgetUsages& usages);
// Whether the budgets that count nodes allow cordoning `nodes` now.
bool FitsNodeLimits(const Context& context, absl::Span<const NodeId> nodes);

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_UNIT_QUERIES_H_
