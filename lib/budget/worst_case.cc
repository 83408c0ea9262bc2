#include "budget/worst_case.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/times.h"

namespace hostwave {

WorstCase::WorstCase(const BudgetTracker& tracker,
                     absl::Span<const NodeId> pool, const PodSet& moved_pods)
    : excluded_pods_(moved_pods),
      pool_demand_(tracker.ComputeDemand(pool, moved_pods)) {
  const Workloads& workloads = tracker.workloads();
  for (const NodeId node : pool) {
    for (const PodId id : tracker.fleet().PodsOn(node)) {
      const PodClassification& pod = workloads.pod(id);
      if (pod.gang != kNone && workloads.workload(pod.workload).suspend)
        excluded_pods_.insert(id);
    }
    for (const auto [budget, amount] :
         tracker.ComputeDemand({node}, excluded_pods_))
      node_amounts_[budget].push_back(amount);
  }
  demand_without_jobs_ = excluded_pods_.size() == moved_pods.size()
                             ? pool_demand_
                             : tracker.ComputeDemand(pool, excluded_pods_);
  for (auto& [budget, amounts] : node_amounts_)
    std::ranges::sort(amounts, std::greater());
}

Demand WorstCase::ComputeDemand(int count) const {
  Demand demand = pool_demand_;
  for (BudgetDemand& entry : demand) {
    const auto amounts = node_amounts_.find(entry.budget);
    if (amounts == node_amounts_.end()) continue;
    const auto largest = absl::MakeSpan(amounts->second).subspan(0, count);
    // The sum counts a gang once for each of its nodes, so it is capped.
    const int total = GetAmount(demand_without_jobs_, entry.budget);
    entry.amount -=
        total - std::min(std::reduce(largest.begin(), largest.end()), total);
  }
  return demand;
}

absl::Duration ComputeRoundDuration(const v1::Policy& policy) {
  const v1::Durations& durations = policy.durations();
  return FromProto(durations.upgrade_round()) + FromProto(durations.move()) +
         FromProto(durations.warm_up());
}

}  // namespace hostwave
