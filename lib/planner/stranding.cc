// An externally cordoned node accepts no pod after its maintenance. A pod of it
// that fits on no other node is stranded: it stays down, and counts against its
// budgets, until the node is uncordoned.

#include <algorithm>
#include <functional>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "disruption/node_rules.h"
#include "disruption/refusals.h"
#include "planner/stages.h"
#include "planner/upgrades.h"

namespace hostwave {
namespace {

class CapacityReserver {
 public:
  CapacityReserver(const PlanningInput& input, const NodeSet& disrupted,
                   UnitSet& unit_set)
      : input_(input), unit_set_(unit_set) {
    for (const NodeId node : disrupted.ids())
      capacity_.Set(node, ComputeFreeCapacity(input.budgets, node));
    std::vector<PodId> unscheduled;
    for (const PodId pod : fleet_.pods()) {
      const PodClassification& classification = workloads_.pod(pod);
      if (!classification.live()) continue;
      healthy_pod_counts_[classification.workload] +=
          classification.healthy ? 1 : 0;
      if (fleet_.pod(pod).node.empty()) unscheduled.push_back(pod);
    }
    SortPods(fleet_, unscheduled);
    for (const PodId pod : unscheduled) capacity_.Allocate(fleet_.pod(pod));
  }

  // Reserves capacity for `pods`, or else returns why the unit cannot go down.
  std::optional<v1::Refusal> Reserve(Unit& unit, std::vector<PodId> pods) {
    SortPods(fleet_, pods);
    std::ranges::stable_sort(pods, std::greater(), [&](PodId pod) {
      return workloads_.pod(pod).requests.accelerators();
    });
    const bool must_reserve =
        input_.overrides.must_reserve.Contains(unit.nodes[0]);
    CapacityIndex& capacity = must_reserve ? unit_set_.capacity : capacity_;
    std::vector<PodMove> moves;
    std::vector<PodId> stranded;
    for (const PodId pod : pods) {
      const std::optional<NodeId> to = IsRelocatable(pod)
                                           ? capacity.Allocate(fleet_.pod(pod))
                                           : std::nullopt;
      to ? moves.push_back({pod, *to}) : stranded.push_back(pod);
    }
    if (!stranded.empty() && !TryStrand(unit, stranded)) {
      capacity.Release(moves);
      return MakeRefusal(unit, stranded[0]);
    }
    if (must_reserve) {
      for (const auto [pod, to] : moves)
        capacity_.Subtract(to, fleet_.pod(pod).requests);
    } else {
      unit.relocations = std::move(moves);
    }
    return std::nullopt;
  }

 private:
  // A gang's pod on a TPU slice belongs to that slice.
  bool IsRelocatable(PodId pod) const {
    const PodClassification& classification = workloads_.pod(pod);
    return classification.portable &&
           !(fleet_.node(*fleet_.NodeOf(pod)).hardware.multi_host_tpu &&
             classification.requests_accelerator &&
             !CanMove(input_.budgets, pod));
  }

  bool TryStrand(Unit& unit, const std::vector<PodId>& pods) {
    if (input_.overrides.must_not_strand.Contains(unit.nodes[0])) return false;
    Demand demand;
    absl::flat_hash_map<WorkloadId, int> lost_pod_counts;
    absl::flat_hash_set<GangId> gangs;
    for (const PodId pod : pods) {
      const PodClassification& classification = workloads_.pod(pod);
      if (!classification.replica) return false;
      if (classification.gang != kNone &&
          !gangs.insert(classification.gang).second)
        continue;
      Append(demand, input_.budgets.ComputeDemand(pod));
      if (!classification.healthy) continue;
      const int lost_count = lost_pod_counts[classification.workload] +=
          classification.gang == kNone
              ? 1
              : std::ssize(workloads_.gang(classification.gang).pods);
      if (lost_count >= healthy_pod_counts_[classification.workload])
        return false;
    }
    NormalizeDemand(demand);
    Demand total = AddDemands(stranded_demand_, demand);
    if (FindExcess(input_.budgets, total)) return false;
    stranded_demand_ = std::move(total);
    for (const auto& [workload, lost_count] : lost_pod_counts)
      healthy_pod_counts_[workload] -= lost_count;
    unit.stranded_demand = std::move(demand);
    unit_set_.stranded_pods.insert(pods.begin(), pods.end());
    return true;
  }

  v1::Refusal MakeRefusal(const Unit& unit, PodId id) const {
    const Pod& pod = fleet_.pod(id);
    return CreateRefusal(
        fleet_, unit.nodes, v1::NO_CAPACITY_AFTER_RETURN,
        absl::StrCat("someone else has cordoned node ", pod.node, ", so pod ",
                     QualifyName(pod), " would not return to it, and ",
                     IsRelocatable(id)
                         ? "no other node has capacity for it"
                         : "it has constraints that may admit no other node"),
        absl::StrCat("uncordon ", pod.node,
                     IsRelocatable(id) ? ", or add capacity"
                                       : ", or move the pod yourself"));
  }

  const PlanningInput& input_;
  UnitSet& unit_set_;
  const Fleet& fleet_ = input_.fleet;
  const Workloads& workloads_ = input_.workloads;
  // On every node that is uncordoned once the plan is done.
  CapacityIndex capacity_ = unit_set_.capacity;
  // By workload, excluding stranded pods.
  std::vector<int> healthy_pod_counts_ =
      std::vector<int>(workloads_.workload_count());
  Demand stranded_demand_;
};

// Pods that stop together: a suspendable job, a gang or a single pod.
using StopGroup = std::tuple<WorkloadId, GangId, std::optional<PodId>>;
using PodsByStopGroup = absl::flat_hash_map<StopGroup, std::vector<PodId>>;

StopGroup GetStopGroup(const Workloads& workloads, PodId pod) {
  const PodClassification& classification = workloads.pod(pod);
  if (classification.kind == PodKind::kBatch &&
      workloads.workload(classification.workload).suspend) {
    return {classification.workload, kNone, std::nullopt};
  }
  if (classification.gang != kNone)
    return {kNone, classification.gang, std::nullopt};
  return {kNone, kNone, pod};
}

// The pods that would be re-created if they were stopped, and that their
// cordoned nodes would not take back.
PodsByStopGroup FindDisplacedPods(const PlanningInput& input,
                                  const UnitSet& unit_set) {
  PodsByStopGroup displaced;
  for (const NodeId id : input.fleet.nodes().ids()) {
    const Node& node = input.fleet.node(id);
    // An upgrade in the same outage replaces a node, and its cordon with it.
    const auto replaces_node = [&](const PoolUpgrade& upgrade) {
      return upgrade.settings.pool() == node.hardware.pool &&
             (upgrade.is_per_node() ||
              IsUpgradedInOneOutage(input, unit_set.exemptions, upgrade));
    };
    if (!IsExternallyCordoned(node) ||
        std::ranges::any_of(unit_set.upgrades, replaces_node))
      continue;
    for (const PodId pod : input.fleet.PodsOn(id)) {
      const PodClassification& classification = input.workloads.pod(pod);
      const bool is_recreated =
          classification.replica || classification.kind == PodKind::kBatch;
      if (classification.live() && is_recreated &&
          !unit_set.exemptions.Contains(pod))
        displaced[GetStopGroup(input.workloads, pod)].push_back(pod);
    }
  }
  return displaced;
}

// The `displaced` pods that `unit` stops, on its own nodes or with a gang or
// job of theirs.
std::vector<PodId> ListStoppedPods(const PlanningInput& input, const Unit& unit,
                                   const PodsByStopGroup& displaced) {
  std::vector<PodId> pods;
  absl::flat_hash_set<StopGroup> groups;
  for (const PodId pod : input.PodsOn(unit.nodes)) {
    if (!input.workloads.pod(pod).live()) continue;
    const auto entry = displaced.find(GetStopGroup(input.workloads, pod));
    if (entry != displaced.end() && groups.insert(entry->first).second)
      pods.append_range(entry->second);
  }
  return pods;
}

// Books the second eviction of each pod that the unit sends to a node whose own
// outage is still to come. False if a budget cannot take that, or if later
// moves, or a fixed event that cannot wait, may need the same capacity.
bool BookRelocations(const PlanningInput& input, const Unit& unit,
                     Schedule& schedule) {
  for (const Unit& other : schedule.units) {
    if (other.start <= unit.start) continue;
    if (other.is_fixed || (!other.moves.empty() && other.relocations.empty()))
      return false;
    for (const auto [pod, to] : unit.relocations) {
      if (!std::ranges::contains(other.nodes, to)) continue;
      const Demand demand = input.budgets.ComputeDemand(pod);
      if (schedule.timeline.FindConflict(demand, other.start, other.end()))
        return false;
      schedule.timeline.Book(demand, other.start, other.end());
    }
  }
  return true;
}

}  // namespace

void ReserveForCordonedNodes(const PlanningInput& input,
                             const NodeSet& disrupted, UnitSet& unit_set,
                             Diagnostics& diagnostics) {
  PodsByStopGroup displaced = FindDisplacedPods(input, unit_set);
  if (displaced.empty()) return;
  std::optional<CapacityReserver> reserver;
  // The `must_reserve` units come first, since they have fewer destinations.
  for (const bool must_reserve : {true, false}) {
    for (Unit& unit : unit_set.units) {
      if (input.overrides.must_reserve.Contains(unit.nodes[0]) != must_reserve)
        continue;
      const std::vector<PodId> pods = ListStoppedPods(input, unit, displaced);
      if (pods.empty()) continue;
      if (!reserver) reserver.emplace(input, disrupted, unit_set);
      if (const auto refusal = reserver->Reserve(unit, pods)) {
        diagnostics.BlockNodes(input, unit_set.exemptions, unit.nodes,
                               *refusal);
      } else if (unit.stranded_demand.empty()) {
        // A stranded gang counts against each of its units, since the earliest
        // one strands it.
        for (const PodId pod : pods)
          displaced.erase(GetStopGroup(input.workloads, pod));
      }
    }
  }
  diagnostics.EraseBlockedUnits(unit_set.units);
}

void BookDisplacedPods(const PlanningInput& input, Schedule& schedule) {
  constexpr absl::Time kForever = absl::InfiniteFuture();
  for (const Unit& unit : schedule.units) {
    if (!unit.relocations.empty() && !BookRelocations(input, unit, schedule))
      InsertNodes(schedule.relocation_conflicts, unit.nodes);
    if (unit.stranded_demand.empty()) continue;
    if (schedule.timeline.FindConflict(unit.stranded_demand, unit.end(),
                                       kForever)) {
      InsertNodes(schedule.stranding_conflicts, unit.nodes);
    } else {
      schedule.timeline.Book(unit.stranded_demand, unit.end(), kForever);
    }
  }
}

}  // namespace hostwave
