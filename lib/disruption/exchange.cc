#include "disruption/exchange.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "budget/budget_tracker.h"
#include "disruption/refusals.h"
#include "disruption/relocation.h"
#include "hostwave/select.h"

namespace hostwave {
namespace {

// The nodes of a pool are similar, so a sample of this size is representative.
constexpr int kMaxPartners = 256;

std::vector<PodId> ListPodsBySize(const Fleet& fleet, NodeId node) {
  std::vector<PodId> pods(std::from_range, fleet.PodsOn(node));
  SortPods(fleet, pods);
  std::ranges::stable_sort(pods, {}, [&](PodId pod) {
    return fleet.pod(pod).requests.accelerators();
  });
  return pods;
}

Demand SumDemands(Demand demand, const Demand& extra) {
  Append(demand, extra);
  NormalizeDemand(demand);
  return demand;
}

class ExchangeSearch {
 public:
  ExchangeSearch(const BudgetTracker& tracker, const OverBudgetNodeSet& source)
      : tracker_(tracker), source_(source) {}

  // Tries an increasing number of the workload's replicas on `node`, since
  // several small ones may vacate the capacity that a large pod needs.
  std::optional<Exchange> FindForWorkload(NodeId node,
                                          WorkloadId workload) const {
    std::vector<PodId> leaving;
    Demand removed_demand;
    for (const PodId pod : ListPodsBySize(fleet_, node)) {
      if (workloads_.pod(pod).workload != workload ||
          std::ranges::contains(leaving, pod))
        continue;
      const Demand pod_demand = tracker_.ComputeDemand(pod);
      const std::vector<PodId> replica = ListCoMovingPods(
          tracker_, pod, source_.nodes, PlacementCertainty::kBestEffort);
      if (replica.empty() || ComputeExcessReduction(pod_demand) == 0 ||
          FindExcess(tracker_, pod_demand))
        continue;
      leaving.append_range(replica);
      removed_demand = SumDemands(std::move(removed_demand), pod_demand);
      if (auto displaced = FindMinDisplacement(leaving, pod_demand))
        return Exchange{leaving, *std::move(displaced),
                        ComputeExcessReduction(removed_demand)};
    }
    return std::nullopt;
  }

  std::optional<Exchange> FindForUnscheduledPod(PodId pod) const {
    Demand pod_demand;
    for (const BudgetId budget : tracker_.GetPodBudgets(pod))
      pod_demand.push_back({budget, 1});
    if (ComputeExcessReduction(pod_demand) == 0 ||
        !CanMove(tracker_, pod, PlacementCertainty::kBestEffort) ||
        !workloads_.pod(pod).portable) {
      return std::nullopt;
    }
    std::optional<std::vector<PodId>> pods = FindMinDisplacement({pod}, {});
    // If capacity is already free, the pod is unscheduled for another reason.
    if (!pods || pods->empty()) return std::nullopt;
    return Exchange{{}, *std::move(pods), ComputeExcessReduction(pod_demand)};
  }

 private:
  int ComputeExcessReduction(const Demand& removed_demand) const {
    int reduction = 0;
    for (const auto [budget, amount] : removed_demand) {
      const int demand = GetAmount(source_demand_, budget);
      if (demand <= 0) continue;
      reduction +=
          std::clamp(demand - tracker_.GetAllowance(budget), 0, amount);
    }
    return reduction;
  }

  std::optional<std::vector<PodId>> FindMinDisplacement(
      const std::vector<PodId>& incoming_pods,
      const Demand& stopped_demand) const {
    Resources needed;
    for (const PodId pod : incoming_pods) needed += fleet_.pod(pod).requests;
    const auto admits = [&](NodeId node) {
      return Admits(fleet_.node(node), fleet_.pod(incoming_pods[0]));
    };
    const std::vector<NodeId> partners(
        std::from_range, source_.partner_nodes | std::views::filter(admits) |
                             std::views::take(kMaxPartners));
    CapacityIndex capacity(fleet_);
    const PodSet vacating_pods(incoming_pods.begin(), incoming_pods.end());
    for (const NodeId node : source_.nodes)
      capacity.Set(node, ComputeFreeCapacity(tracker_, node, vacating_pods));
    for (const NodeId node : partners)
      capacity.Set(node, ComputeFreeCapacity(tracker_, node));
    std::optional<std::vector<PodId>> best;
    for (const NodeId partner : partners) {
      capacity.Set(partner, std::nullopt);
      std::optional<std::vector<PodId>> pods =
          FindDisplacedPods(partner, needed, stopped_demand, capacity);
      capacity.Set(partner, ComputeFreeCapacity(tracker_, partner));
      if (pods && (!best || pods->size() < best->size()))
        best = std::move(pods);
    }
    return best;
  }

  // The pods that must stop for `partner` to have `needed` free.
  std::optional<std::vector<PodId>> FindDisplacedPods(
      NodeId partner, const Resources& needed, Demand stopped_demand,
      CapacityIndex& capacity) const {
    std::optional<Resources> free = ComputeFreeCapacity(
        tracker_, partner, {}, PlacementCertainty::kBestEffort);
    if (!free) return std::nullopt;
    const Resources initial_free = *free;
    Demand source_demand = source_demand_;
    const auto fits_on_source = [&](BudgetDemand entry) {
      return GetAmount(source_demand, entry.budget) + entry.amount <=
             tracker_.GetAllowance(entry.budget);
    };
    std::vector<PodId> displaced;
    std::vector<PodMove> moves;
    absl::flat_hash_set<GangId> counted_gangs;
    for (const PodId id : ListPodsBySize(fleet_, partner)) {
      if (free->Covers(needed)) break;
      const PodClassification& pod = workloads_.pod(id);
      const Demand pod_demand = counted_gangs.contains(pod.gang)
                                    ? Demand()
                                    : tracker_.ComputeDemand(id);
      const bool is_irrelevant = !pod.requests_accelerator &&
                                 free->accelerators() < needed.accelerators();
      if (is_irrelevant ||
          FindExcess(tracker_, SumDemands(stopped_demand, pod_demand)))
        continue;
      if (!source_.stopping_gangs.contains(pod.gang)) {
        // Its replacement could be scheduled on the same node.
        if (initial_free.Covers(pod.requests)) continue;
        if (!MayEvict(id) || !std::ranges::all_of(pod_demand, fits_on_source))
          continue;
        const std::optional<NodeId> to = capacity.Allocate(fleet_.pod(id));
        if (!to) continue;
        moves.push_back({id, *to});
        source_demand = SumDemands(std::move(source_demand), pod_demand);
      }
      if (pod.gang != kNone) counted_gangs.insert(pod.gang);
      *free += pod.requests;
      stopped_demand = SumDemands(std::move(stopped_demand), pod_demand);
      displaced.push_back(id);
    }
    capacity.Release(moves);
    if (!free->Covers(needed)) return std::nullopt;
    return displaced;
  }

  bool MayEvict(PodId id) const {
    const PodClassification& pod = workloads_.pod(id);
    return pod.kind == PodKind::kServing && pod.portable && pod.healthy &&
           source_.evictable_workloads.contains(
               workloads_.workload(pod.workload).name) &&
           workloads_.PredictEviction(id) == Eviction::kAccepted;
  }

  const BudgetTracker& tracker_;
  const OverBudgetNodeSet& source_;
  const Fleet& fleet_ = tracker_.fleet();
  const Workloads& workloads_ = tracker_.workloads();
  const Demand source_demand_ = tracker_.ComputeDemand(source_.nodes);
};

}  // namespace

std::optional<Exchange> FindExchange(const BudgetTracker& tracker,
                                     const OverBudgetNodeSet& source,
                                     absl::Span<const PodId> unscheduled) {
  const ExchangeSearch search(tracker, source);
  for (const NodeId node : source.nodes) {
    absl::flat_hash_set<WorkloadId> tried = {kNone};
    for (const PodId pod : ListPodsBySize(tracker.fleet(), node)) {
      const WorkloadId workload = tracker.workloads().pod(pod).workload;
      if (!tried.insert(workload).second) continue;
      if (auto exchange = search.FindForWorkload(node, workload))
        return exchange;
    }
  }
  for (const PodId pod : unscheduled) {
    if (auto exchange = search.FindForUnscheduledPod(pod)) return exchange;
  }
  return std::nullopt;
}

}  // namespace hostwave
