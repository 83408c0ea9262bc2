#include "planner/upgrades.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "base/times.h"
#include "budget/worst_case.h"
#include "disruption/refusals.h"
#include "solver/packing.h"
#include "workload/hardware_units.h"

namespace hostwave {
namespace {

struct Zone {
  int size = 0;
  const Reservation* reservation = nullptr;
};

std::vector<Zone> ListZones(const Fleet& fleet,
                            absl::Span<const NodeId> nodes) {
  absl::flat_hash_map<absl::string_view, Zone> by_name;
  for (const NodeId id : nodes) {
    Zone& zone = by_name[fleet.node(id).hardware.zone];
    ++zone.size;
    zone.reservation = fleet.ReservationOf(fleet.node(id));
  }
  return {std::from_range, by_name | std::views::values};
}

int GetMaxZoneSize(const std::vector<Zone>& zones) {
  return std::ranges::max(zones, {}, &Zone::size).size;
}

// Why a VM that the pool releases might not be replaced, if there is a risk.
std::optional<std::string> FindCapacityRisk(const PlanningInput& input,
                                            const PoolUpgrade& upgrade) {
  const NodePool* pool = input.fleet.FindPool(upgrade.settings.pool());
  if ((pool != nullptr && pool->reservation.empty()) ||
      std::ranges::any_of(upgrade.nodes, [&](NodeId node) {
        return input.fleet.node(node).hardware.reservation.empty();
      })) {
    return "no specific reservation backs it";
  }
  if (input.overrides.expiring_pools.contains(upgrade.settings.pool()))
    return "its reservation ends first";
  return std::nullopt;
}

// Returns the number of rounds.
int SetSurge(const PlanningInput& input, PoolUpgrade& upgrade,
             const std::vector<Zone>& zones, int width, std::string why,
             Diagnostics& diagnostics) {
  v1::Upgrade& settings = upgrade.settings;
  const std::optional<std::string> risk = FindCapacityRisk(input, upgrade);
  settings.set_method(v1::Upgrade::SURGE);
  if (settings.keeps_settings()) {
    width = upgrade.width();
    why = "it is Autopilot-managed, so it keeps its own settings";
  } else if (!risk) {
    // A full reservation has no capacity for surge nodes.
    settings.set_max_unavailable(width);
  } else {
    settings.set_max_surge(width);
  }
  int round_count = 0;  // GKE takes one zone at a time.
  for (const Zone& zone : zones) round_count += DivideUp(zone.size, width);
  if (input.fleet.node(upgrade.nodes[0]).hardware.multi_host_tpu) {
    round_count = 1;
    why = "GKE replaces a TPU slice in one step, whatever its settings";
    if (risk) {
      diagnostics.notes.push_back(absl::StrCat(
          "Upgrading pool ", settings.pool(),
          " releases its TPU slice, which may not be available again, since ",
          *risk, "."));
    }
  } else if (risk && !settings.keeps_settings()) {
    absl::StrAppend(&why, "; new nodes come first and need quota, since ",
                    *risk);
  }
  settings.set_why(std::move(why));
  return round_count;
}

// For each budget, when the last unit ends that moves one of its pods.
std::vector<absl::Time> FindLastMoveTimes(const PlanningInput& input,
                                          const Schedule& schedule) {
  std::vector<absl::Time> last(input.budgets.size(), absl::InfinitePast());
  for (const Unit& unit : schedule.units) {
    for (const PodMove& move : unit.moves) {
      for (const BudgetId budget : input.budgets.GetPodBudgets(move.pod)) {
        last[budget] = std::max(last[budget], unit.end());
      }
    }
  }
  return last;
}

// The capacity of the nodes that stay up, less what the outages move there.
CapacityIndex FindRemainingCapacity(const PlanningInput& input,
                                    const Schedule& schedule) {
  absl::flat_hash_map<NodeId, Resources> arrivals;
  for (const Unit& unit : schedule.units) {
    for (const auto* moves : {&unit.moves, &unit.relocations}) {
      for (const PodMove& move : *moves)
        arrivals[move.to] += input.fleet.pod(move.pod).requests;
    }
  }
  CapacityIndex capacity(input.fleet);
  const NodeSet disrupted = schedule.CollectDisruptedNodes();
  for (const NodeId node : (input.fleet.nodes() - disrupted).ids()) {
    std::optional<Resources> free = ComputeFreeCapacity(input.budgets, node);
    if (free) *free -= arrivals[node];
    capacity.Set(node, free);
  }
  return capacity;
}

// GKE waits only an hour for a PDB, which is too short for a handshake.
std::optional<v1::Refusal> FindHandshakeBlocker(
    const PlanningInput& input, absl::Span<const NodeId> nodes) {
  for (const PodId pod : input.PodsOn(nodes)) {
    if (!input.workloads.pod(pod).awaits_handshake) continue;
    return CreateRefusal(
        input.fleet, {}, v1::FRAGILE_POD,
        absl::StrCat("node ", input.fleet.pod(pod).node,
                     " runs a pod that its PDB releases only once its "
                     "jobs end, and GKE waits for an hour"),
        "drain those jobs first", /*permanent=*/false);
  }
  return std::nullopt;
}

// Plans the upgrades of pools in service. GKE may take any outdated nodes in a
// round and respects no budget but PDBs, so a round has the demand of the
// worst-case nodes.
class SteppedSurgePlanner {
 public:
  SteppedSurgePlanner(const PlanningInput& input, Schedule& schedule,
                      Diagnostics& diagnostics)
      : input_(input), schedule_(schedule), diagnostics_(diagnostics) {}

  // Finds the widest round that is safe in any order, and the upgrade's time.
  std::optional<v1::Refusal> PlanSurge(PoolUpgrade& upgrade,
                                       absl::Time min_start) {
    const std::vector<NodeId> nodes =
        ListNodesToUpgrade(input_, upgrade, upgrade.nodes);
    if (auto blocker = FindFirstBlocker(budgets_, nodes)) return blocker;
    if (auto blocker = FindHandshakeBlocker(input_, nodes)) return blocker;
    const bool is_atomic =
        IsSingleUnit(input_.fleet, input_.rules, upgrade.nodes);
    PodSet moved;
    if (auto refusal = MoveExcessPods(upgrade, nodes, is_atomic, moved))
      return refusal;
    const WorstCase worst_case(budgets_, nodes, moved);
    const auto compute_demand = [&](int width) {
      return worst_case.ComputeDemand(is_atomic ? static_cast<int>(nodes.size())
                                                : width);
    };
    const std::vector<Zone> zones = ListZones(input_.fleet, nodes);
    const bool keeps_settings = upgrade.settings.keeps_settings();
    int safe_width = keeps_settings ? upgrade.width() : 1;
    if (const auto excess = FindExcess(budgets_, compute_demand(safe_width)))
      return RefuseRound(nodes, safe_width > 1 || is_atomic, *excess);
    int unsafe_width =
        keeps_settings
            ? safe_width + 1
            : std::min(input_.policy.surge_limit(), GetMaxZoneSize(zones)) + 1;
    std::string why =
        "the budgets allow as many at once as a zone and the surge limit do";
    while (safe_width + 1 < unsafe_width) {
      const int width = (safe_width + unsafe_width) / 2;
      const auto excess = FindExcess(budgets_, compute_demand(width));
      (excess ? unsafe_width : safe_width) = width;
      if (!excess) continue;
      why = absl::StrCat("GKE picks the order, and ",
                         budgets_[excess->budget].name,
                         " allows no more at once");
    }
    const int round_count =
        SetSurge(input_, upgrade, zones, safe_width, why, diagnostics_);
    upgrade.duration = ComputeDuration(upgrade, nodes, round_count);

    const Demand demand = compute_demand(safe_width);
    // The moves of outages are not booked, and require their budgets to be
    // free.
    for (const BudgetDemand& entry : demand)
      min_start = std::max(min_start, last_move_times_[entry.budget]);
    const auto start = schedule_.timeline.FindEarliestStart(demand, min_start,
                                                            upgrade.duration);
    if (!start) return RefuseDuration(input_, upgrade.nodes, upgrade.duration);
    upgrade.start = *start;
    schedule_.timeline.Book(demand, *start, upgrade.end());
    return std::nullopt;
  }

 private:
  // Moves pods off each node whose demand exceeds a budget. Adds those pods to
  // `moved`, and also the pods that an outage moves out of the pool.
  std::optional<v1::Refusal> MoveExcessPods(PoolUpgrade& upgrade,
                                            const std::vector<NodeId>& nodes,
                                            bool is_atomic, PodSet& moved) {
    PodSet immovable;
    for (const Unit& unit : schedule_.units) {
      for (const PodMove& move : unit.moves) {
        const bool stays_in_pool =
            input_.fleet.node(move.to).hardware.pool == upgrade.settings.pool();
        (stays_in_pool ? immovable : moved).insert(move.pod);
      }
    }
    const WorstCase worst_case(budgets_, nodes, moved);
    if (is_atomic || !FindExcess(budgets_, worst_case.ComputeDemand(1)) ||
        (upgrade.settings.keeps_settings() && upgrade.width() > 1))
      return std::nullopt;
    immovable.insert(moved.begin(), moved.end());
    const Demand job_demand = worst_case.ComputeDemand(0);
    const auto get_allowance = [&](BudgetId id) {
      return budgets_.GetAllowance(id);
    };
    const auto get_slack = [&](BudgetId id) {
      return budgets_.GetAllowance(id) - GetAmount(job_demand, id);
    };
    for (const NodeId node : nodes) {
      Demand demand =
          budgets_.ComputeDemand({node}, worst_case.excluded_pods());
      const auto moves =
          PlanRelocations(budgets_, {node}, immovable, get_allowance, get_slack,
                          capacity_, demand);
      if (moves) {
        upgrade.moves.append_range(*moves);
        continue;
      }
      capacity_.Release(std::exchange(upgrade.moves, {}));
      return RefuseRound(nodes, /*is_wide=*/false,
                         *FindExcess(budgets_, worst_case.ComputeDemand(1)));
    }
    for (const PodMove& move : upgrade.moves) moved.insert(move.pod);
    return std::nullopt;
  }

  v1::Refusal RefuseRound(const std::vector<NodeId>& nodes, bool is_wide,
                          BudgetDemand excess) const {
    const NodeId worst = std::ranges::max(nodes, {}, [&](NodeId node) {
      return GetAmount(budgets_.ComputeDemand({&node, 1}), excess.budget);
    });
    v1::Refusal refusal = RefuseBudgetDemand(
        budgets_, is_wide ? nodes : std::vector{worst}, excess);
    refusal.set_fix(DescribeBudgetFix(budgets_, excess.budget, excess.amount));
    return refusal;
  }

  // Pods move one at a time, and each round waits for its pods to serve again.
  absl::Duration ComputeDuration(const PoolUpgrade& upgrade,
                                 const std::vector<NodeId>& nodes,
                                 int round_count) const {
    absl::Duration grace;
    for (const PodId id : input_.PodsOn(nodes)) {
      const PodClassification& pod = input_.workloads.pod(id);
      if (pod.live()) grace = std::max(grace, pod.grace_period);
    }
    const v1::Durations& durations = input_.policy.durations();
    return round_count * (grace + ComputeRoundDuration(input_.policy)) +
           std::ssize(upgrade.moves) * (grace + FromProto(durations.move()) +
                                        FromProto(durations.warm_up()));
  }

  const PlanningInput& input_;
  Schedule& schedule_;
  Diagnostics& diagnostics_;
  const BudgetTracker& budgets_ = input_.budgets;
  const std::vector<absl::Time> last_move_times_ =
      FindLastMoveTimes(input_, schedule_);
  CapacityIndex capacity_ = FindRemainingCapacity(input_, schedule_);
};

}  // namespace

std::optional<v1::Refusal> RefuseUnmaintainedNodes(
    const PlanningInput& input, const PoolUpgrade& upgrade,
    const Diagnostics& diagnostics) {
  std::vector<absl::string_view> names;
  for (const NodeId id : upgrade.nodes) {
    const Node& node = input.fleet.node(id);
    if (diagnostics.blocked_nodes.Contains(id) ||
        FindExclusionReason(input.rules, node) == v1::ALREADY_UNDER_WAY) {
      names.push_back(node.name);
    }
  }
  if (names.empty()) return std::nullopt;
  return CreateRefusal(
      input.fleet, upgrade.nodes, v1::MAINTENANCE_FIRST,
      absl::StrCat("pool ", upgrade.settings.pool(),
                   " cannot be upgraded while ", FormatList(names),
                   names.size() == 1 ? " is" : " are",
                   " blocked or under maintenance"),
      "unblock those nodes or wait for their maintenance, then plan again",
      /*permanent=*/false);
}

int SetWidestSurge(const PlanningInput& input, PoolUpgrade& upgrade,
                   std::string why, Diagnostics& diagnostics) {
  const std::vector<Zone> zones = ListZones(input.fleet, upgrade.nodes);
  return SetSurge(input, upgrade, zones,
                  std::min(GetMaxZoneSize(zones), input.policy.surge_limit()),
                  std::move(why), diagnostics);
}

void ChooseDrainedPoolMethod(const PlanningInput& input, PoolUpgrade& upgrade,
                             Diagnostics& diagnostics) {
  const std::vector<Zone> zones = ListZones(input.fleet, upgrade.nodes);
  const int max_zone_size = GetMaxZoneSize(zones);
  // GKE creates a pool with the same number of nodes in every zone.
  const bool outgrows_reservation =
      std::ranges::any_of(zones, [&](const Zone& zone) {
        return zone.size < max_zone_size && zone.reservation != nullptr &&
               zone.reservation->hosts - zone.reservation->hosts_in_use <
                   max_zone_size - zone.size;
      });
  const int limit = input.policy.surge_limit();
  std::string why =
      absl::StrCat("all its nodes are down, with up to ",
                   FormatCount(max_zone_size, "node"), " in a zone");
  if (max_zone_size <= limit || outgrows_reservation ||
      upgrade.settings.keeps_settings() || FindCapacityRisk(input, upgrade)) {
    if (max_zone_size > limit) why += ", but is not safe to re-create";
    if (max_zone_size > limit && outgrows_reservation)
      why += ": a smaller zone's reservation cannot hold as many";
    const int round_count = SetWidestSurge(input, upgrade, why, diagnostics);
    upgrade.duration =
        round_count * FromProto(input.policy.durations().upgrade_round());
    return;
  }
  if (std::ranges::min(zones, {}, &Zone::size).size < max_zone_size) {
    diagnostics.notes.push_back(absl::StrCat(
        "Pool ", upgrade.settings.pool(), " is re-created with ", max_zone_size,
        " nodes in every zone, so its smaller zones "
        "grow, and their reservations must have free capacity."));
  }
  upgrade.settings.set_method(v1::Upgrade::RECREATE);
  upgrade.settings.set_why(
      absl::StrCat(why, ", where a surge takes ", limit,
                   ", and a specific reservation backs it"));
  upgrade.duration = FromProto(input.policy.durations().recreate());
}

void ScheduleSteppedSurges(const PlanningInput& input, Schedule& schedule,
                           Diagnostics& diagnostics) {
  if (schedule.upgrades.empty()) return;
  SteppedSurgePlanner planner(input, schedule, diagnostics);
  absl::Time canary_end = input.calendar.start();
  std::vector<absl::Time> unit_end(input.fleet.node_id_limit(),
                                   absl::InfinitePast());
  for (const Unit& unit : schedule.units) {
    for (const NodeId node : unit.nodes) unit_end[node] = unit.end();
    if (unit.is_canary) canary_end = std::max(canary_end, unit.end());
  }
  for (PoolUpgrade& upgrade : schedule.upgrades) {
    if (upgrade.is_blocked) continue;
    std::optional<v1::Refusal> refusal =
        RefuseUnmaintainedNodes(input, upgrade, diagnostics);
    if (!refusal && upgrade.is_stepped) {
      absl::Time min_start = canary_end;
      for (const NodeId node : upgrade.nodes)
        min_start = std::max(min_start, unit_end[node]);
      refusal = planner.PlanSurge(upgrade, min_start);
      if (refusal) {
        refusal->clear_nodes();
        refusal->MergeFrom(CreateRefusal(
            input.fleet, upgrade.nodes, refusal->reason(),
            absl::StrCat("pool ", upgrade.settings.pool(),
                         " cannot be upgraded: ", refusal->message()),
            "", false));
      }
    }
    if (!refusal) continue;
    upgrade.is_blocked = true;
    *diagnostics.blocked.Add() = *std::move(refusal);
  }
}

}  // namespace hostwave
