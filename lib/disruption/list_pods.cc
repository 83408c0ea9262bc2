#include <optional>
#include <vector>

#include "base/status.h"
#include "budget/budget_tracker.h"
#include "disruption/refusals.h"
#include "disruption/relocation.h"
#include "hostwave/ledger.h"

namespace hostwave {
namespace {

// The free capacity outside `nodes` or, if null, on nodes with no accelerator.
CapacityIndex IndexRemainingCapacity(const BudgetTracker& tracker,
                                     const NodeSet* nodes) {
  const Fleet& fleet = tracker.fleet();
  CapacityIndex capacity(fleet);
  for (const NodeId id : fleet.nodes().ids()) {
    const bool goes_down = nodes != nullptr
                               ? nodes->Contains(id)
                               : fleet.node(id).hardware.accelerator_kind !=
                                     AcceleratorKind::kNone;
    if (!goes_down) capacity.Set(id, ComputeFreeCapacity(tracker, id));
  }
  return capacity;
}

v1::PodInfo DescribePod(const BudgetTracker& tracker, CapacityIndex& capacity,
                        PodId id) {
  const Workloads& workloads = tracker.workloads();
  const PodClassification& classification = workloads.pod(id);
  const Pod& pod = tracker.fleet().pod(id);
  v1::PodInfo info;
  info.set_namespace_(pod.ns);
  info.set_name(pod.name);
  info.set_node(pod.node);
  info.set_kind(ToProto(classification.kind));
  info.set_evictable(workloads.PredictEviction(id) == Eviction::kAccepted);
  info.set_why(workloads.ExplainClassification(id));
  if (classification.kind == PodKind::kIgnored) return info;

  if (!pod.wants_accelerator() && CanMove(tracker, id)) {
    if (const std::optional<NodeId> to = capacity.Allocate(pod)) {
      capacity.Release({{id, *to}});
      info.set_kind(v1::PodInfo::MOVABLE);
      info.mutable_why()->append(
          "; it requests no accelerator, and fits on a node that stays up");
    }
  }
  info.set_workload(workloads.workload(classification.workload).name);
  if (classification.gang != kNone)
    info.set_gang(workloads.gang(classification.gang).name);
  for (const BudgetId budget : tracker.GetPodBudgets(id)) {
    info.add_budgets(tracker[budget].name);
  }
  std::optional<v1::Refusal> blocker = FindPodBlocker(tracker, id);
  const auto excess = FindExcess(tracker, tracker.ComputeDemand(id));
  if (!blocker && excess) blocker = RefuseBudgetDemand(tracker, {}, *excess);
  if (blocker) {
    info.set_obstacle(blocker->message());
    info.set_fix(blocker->fix());
  }
  return info;
}

}  // namespace

absl::StatusOr<v1::PodList> ListPods(const Fleet& fleet, const NodeSet* nodes,
                                     const v1::Policy& policy) {
  HOSTWAVE_ASSIGN_OR_RETURN(const Rules rules,
                            AddContext("policy", Rules::Compile(policy)));
  const BudgetTracker tracker(fleet, rules);
  CapacityIndex capacity = IndexRemainingCapacity(tracker, nodes);
  std::vector<PodId> pods = fleet.pods();
  if (nodes != nullptr) {
    std::erase_if(pods, [&](PodId pod) {
      const std::optional<NodeId> node = fleet.NodeOf(pod);
      return !node || !nodes->Contains(*node);
    });
  }
  SortPods(fleet, pods);
  v1::PodList list;
  for (const PodId pod : pods)
    *list.add_pods() = DescribePod(tracker, capacity, pod);
  return list;
}

}  // namespace hostwave
