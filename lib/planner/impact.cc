#include <algorithm>
#include <climits>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/times.h"
#include "planner/stages.h"
#include "planner/unit.h"

namespace hostwave {
namespace {

using Interval = Calendar::TimeInterval;

class ImpactWriter {
 public:
  ImpactWriter(const WriterInput& input, v1::Plan& plan)
      : input_(input),
        plan_(plan),
        counters_(workloads_.workload_count()),
        stops_(workloads_.gang_count()) {}

  void Write() {
    CountReplicas();
    AddUnits();
    for (const PoolUpgrade& upgrade : schedule_.upgrades) {
      if (upgrade.is_planned_surge()) AddSteppedSurge(upgrade);
    }
    for (GangId gang(0); gang < workloads_.gang_count(); ++gang) AddGang(gang);
    for (auto& [id, stops] : suspensions_)
      AddStops(stops, id, counters_[id].accelerators,
               counters_[id].non_gang_available);
    WriteWorkloads();
    v1::Cost& cost = *plan_.mutable_cost();
    cost.set_accelerator_hours(absl::ToDoubleHours(downtime_ + idle_time_));
    cost.set_idle_accelerator_hours(absl::ToDoubleHours(idle_time_));
    cost.set_floor_accelerator_hours(absl::ToDoubleHours(min_downtime_));
  }

 private:
  struct Counters {
    int replicas = 0;
    int available = 0;
    int non_gang_available = 0;
    int64_t accelerators = 0;
    int max_loss = INT_MAX;  // By its tightest budget.
    v1::PodInfo::Kind kind = v1::PodInfo::KIND_UNSPECIFIED;
    bool loses_data = false;
    bool has_unready_pod_up = false;
    // The count of its available replicas for each distinct demand.
    std::vector<std::pair<Demand, int>> demand_counts;
    // The pod class that was counted last, and its index in `demand_counts`.
    PodClassId last_pod_class = kNone;
    size_t last_index = 0;
  };
  // The replicas that are down throughout one interval.
  struct Outage {
    void Add(WorkloadId workload, int replicas) {
      if (losses.empty() || losses.back().first != workload)
        losses.emplace_back(workload, 0);
      losses.back().second += replicas;
    }

    Interval interval;
    std::vector<std::pair<WorkloadId, int>> losses;
  };
  // The availability of a workload over the course of the plan.
  struct Availability {
    int down = 0;
    int max_down = 1;  // Even a moved pod is briefly unavailable.
    absl::Duration outage_time;
    absl::Time last_change;
  };
  // The stops of a gang, or of a job that is suspended as a whole.
  struct Stops {
    std::vector<Interval> intervals;
    // Accelerator time of its pods on nodes that are down.
    absl::Duration downtime;
    bool resumes_between = false;  // It runs again between its stops.
  };

  int CountAccelerators(PodId pod) const {
    return workloads_.pod(pod).requests.accelerators();
  }

  bool IsServing(PodId pod) const {
    const std::optional<NodeId> node = fleet_.NodeOf(pod);
    return workloads_.pod(pod).healthy && !(node && input_.budgets.down(*node));
  }

  bool IsServing(const Gang& gang) const {
    return std::ssize(gang.pods) >= gang.size &&
           std::ranges::all_of(gang.pods,
                               [&](PodId pod) { return IsServing(pod); });
  }

  void CountReplica(Counters& counters, PodId pod, bool is_serving) const {
    ++counters.replicas;
    if (!is_serving) return;
    ++counters.available;
    const PodClassId pod_class = workloads_.GetPodClass(pod);
    if (std::exchange(counters.last_pod_class, pod_class) != pod_class) {
      const Demand demand = input_.budgets.ComputeDemand(pod);
      auto& counts = counters.demand_counts;
      counters.last_index =
          std::ranges::find(counts, demand, &std::pair<Demand, int>::first) -
          counts.begin();
      if (counters.last_index == counts.size()) counts.emplace_back(demand, 0);
      for (const auto [budget, amount] : demand) {
        counters.max_loss = std::min(counters.max_loss,
                                     std::max(0, allowances_[budget]) / amount);
      }
    }
    ++counters.demand_counts[counters.last_index].second;
  }

  // The replica count that its budgets guarantee at any time of a run. It uses
  // their limits, since an allowance grows when another workload's pod
  // recovers.
  int ComputeFloor(const Counters& counters) const {
    int guaranteed = 0;
    for (const auto& [demand, count] : counters.demand_counts) {
      // A replica that is down now may recover, and can then be lost too.
      const int replicas =
          counters.demand_counts.size() == 1 ? counters.replicas : count;
      int loss_limit = replicas;
      // A gang that lacks a pod is down, yet may have used no PDB allowance.
      int allowed_loss = count;
      for (const auto [budget, amount] : demand) {
        allowed_loss =
            std::min(allowed_loss, std::max(0, allowances_[budget]) / amount);
        loss_limit = std::min(
            loss_limit,
            std::max(input_.budgets.GetLimit(budget), allowances_[budget]) /
                amount);
      }
      guaranteed += std::min(count - allowed_loss, replicas - loss_limit);
    }
    return guaranteed;
  }

  void CountReplicas() {
    for (const PodId pod : fleet_.pods()) {
      const PodClassification& classification = workloads_.pod(pod);
      if (classification.replica && classification.healthy &&
          !fleet_.pod(pod).ready)
        counters_[classification.workload].has_unready_pod_up = true;
      if (classification.live() && classification.gang == kNone) {
        Counters& counters = counters_[classification.workload];
        const bool is_serving = IsServing(pod);
        CountReplica(counters, pod, is_serving);
        counters.non_gang_available += is_serving ? 1 : 0;
        if (classification.kind == PodKind::kBatch && fleet_.NodeOf(pod))
          counters.accelerators += CountAccelerators(pod);
      }
    }
    for (GangId id(0); id < workloads_.gang_count(); ++id) {
      const Gang& gang = workloads_.gang(id);
      CountReplica(counters_[gang.workload], *gang.pods.begin(),
                   IsServing(gang));
    }
  }

  // Records that a pod is stopped, and returns the workload that it counts for.
  WorkloadId RecordStop(PodId id, bool moves) {
    const PodClassification& classification = workloads_.pod(id);
    const WorkloadId workload =
        classification.gang == kNone
            ? classification.workload
            : workloads_.gang(classification.gang).workload;
    Counters& counters = counters_[workload];
    counters.kind =
        std::max(counters.kind, moves && !classification.requests_accelerator
                                    ? v1::PodInfo::MOVABLE
                                    : ToProto(classification.kind));
    if (!classification.has_volumes) return workload;
    const Pod& pod = fleet_.pod(id);
    counters.loses_data |=
        pod.disk_empty_dir || pod.writes_host_path ||
        std::ranges::any_of(pod.volume_claims, [&](const auto& claim) {
          const Volume* volume = fleet_.FindVolume(pod.ns, claim);
          return volume != nullptr && volume->local;
        });
    return workload;
  }

  Outage& GetOrAddOutage(Interval interval) {
    return outages_.try_emplace({interval.start, interval.end}, interval)
        .first->second;
  }

  // Null if the pod stops alone. A run suspends even a job that is no gang,
  // unless a budget forbids that.
  Stops* FindStops(PodId pod) {
    const PodClassification& classification = workloads_.pod(pod);
    if (classification.gang != kNone) return &stops_[classification.gang];
    const Counters& counters = counters_[classification.workload];
    return classification.kind == PodKind::kBatch &&
                   workloads_.workload(classification.workload).suspend &&
                   counters.max_loss >= counters.available
               ? &suspensions_[classification.workload]
               : nullptr;
  }

  // Iterates by pod and not by unit, since similar pods are adjacent in memory.
  void AddUnits() {
    std::vector<Outage*> outage_of(fleet_.node_id_limit());
    NodeSet resuming_nodes;
    PodSet moving;
    for (const Unit& unit : schedule_.units) {
      Outage& outage = GetOrAddOutage({unit.start, unit.end()});
      const absl::Duration duration = unit.end() - unit.start;
      for (const PodMove& move : unit.moves) moving.insert(move.pod);
      for (const NodeId node : unit.maintained) {
        min_downtime_ += fleet_.node(node).hardware.accelerators *
                         input_.rules.GetMaintenanceTime(fleet_.node(node));
      }
      for (const NodeId node : unit.nodes) {
        downtime_ += fleet_.node(node).hardware.accelerators * duration;
        outage_of[node] = &outage;
        if (unit.is_fixed || unit.when_idle) resuming_nodes.Insert(node);
      }
    }
    for (const PodId pod : fleet_.pods()) {
      if (!workloads_.pod(pod).live()) continue;
      const std::optional<NodeId> node = fleet_.NodeOf(pod);
      if (!node || outage_of[*node] == nullptr ||
          schedule_.exemptions.IsAwaited(pod))
        continue;
      Outage& outage = *outage_of[*node];
      const bool moves = !moving.empty() && moving.contains(pod);
      const WorkloadId workload = RecordStop(pod, moves);
      const Interval interval = {outage.interval.start,
                                 schedule_.stranded_pods.contains(pod)
                                     ? FromProto(plan_.end())
                                     : outage.interval.end};
      if (Stops* stops = FindStops(pod)) {
        stops->intervals.push_back(interval);
        stops->downtime +=
            CountAccelerators(pod) * (outage.interval.end - interval.start);
        stops->resumes_between |=
            resuming_nodes.Contains(*node) || workloads_.pod(pod).gang == kNone;
      } else if (IsServing(pod) && !moves) {
        (interval.end == outage.interval.end ? outage
                                             : GetOrAddOutage(interval))
            .Add(workload, 1);
      }
    }
  }

  // GKE may take any nodes, so each workload gets its worst case.
  void AddSteppedSurge(const PoolUpgrade& upgrade) {
    const Interval interval = {upgrade.start, upgrade.end()};
    const absl::Duration round =
        FromProto(input_.policy.durations().upgrade_round());
    // A workload's serving pods on each of the nodes that has any.
    struct PodCounts {
      NodeId last = kNone;
      std::vector<int> counts;
    };
    absl::flat_hash_map<WorkloadId, PodCounts> pod_counts;
    PodSet moved;
    for (const PodMove& move : upgrade.moves) moved.insert(move.pod);
    for (const NodeId node :
         ListNodesToUpgrade(input_, upgrade, upgrade.nodes)) {
      downtime_ += fleet_.node(node).hardware.accelerators * round;
      for (const PodId pod : fleet_.PodsOn(node)) {
        if (!workloads_.pod(pod).live()) continue;
        const bool moves = moved.contains(pod);
        const WorkloadId workload = RecordStop(pod, moves);
        const GangId gang = workloads_.pod(pod).gang;
        if (gang != kNone && !workloads_.gang(gang).serving) {
          stops_[gang].intervals.push_back(interval);
          stops_[gang].downtime += CountAccelerators(pod) * round;
          stops_[gang].resumes_between = true;
        } else if (IsServing(pod) && !moves) {
          auto& [last, counts] = pod_counts[workload];
          if (std::exchange(last, node) != node) counts.push_back(0);
          ++counts.back();
        }
      }
    }
    for (auto& [workload, per_node] : pod_counts) {
      std::vector<int>& counts = per_node.counts;
      std::ranges::sort(counts, std::greater());
      const int max_down = std::ranges::fold_left(
          counts | std::views::take(upgrade.width()), 0, std::plus());
      GetOrAddOutage(interval).Add(
          workload, std::min(max_down, counters_[workload].max_loss));
    }
  }

  void AddGang(GangId id) {
    Stops& stops = stops_[id];
    if (stops.intervals.empty()) return;
    const Gang& gang = workloads_.gang(id);
    int64_t accelerators = 0;
    for (const PodId pod : gang.pods) {
      if (workloads_.pod(pod).live() && fleet_.NodeOf(pod))
        accelerators += CountAccelerators(pod);
    }
    stops.resumes_between |= gang.serving;
    AddStops(stops, gang.workload, accelerators, IsServing(gang) ? 1 : 0);
  }

  void AddStops(Stops& stops, WorkloadId workload, int64_t accelerators,
                int replicas) {
    std::ranges::sort(stops.intervals, {}, &Interval::start);
    std::vector<Interval> merged = {stops.intervals[0]};
    for (const Interval& interval : stops.intervals) {
      if (interval.start > merged.back().end && stops.resumes_between)
        merged.push_back(interval);
      merged.back().end = std::max(merged.back().end, interval.end);
    }
    for (const Interval& interval : merged) {
      idle_time_ += accelerators * (interval.end - interval.start);
      if (replicas > 0) GetOrAddOutage(interval).Add(workload, replicas);
    }
    idle_time_ -= stops.downtime;
  }

  std::vector<Availability> ComputeAvailability() const {
    // At equal times, recoveries (-1) sort before outages (+1).
    std::multimap<std::pair<absl::Time, int>, const Outage*> steps;
    for (const auto& [interval, outage] : outages_) {
      steps.insert({{interval.first, +1}, &outage});
      steps.insert({{interval.second, -1}, &outage});
    }
    std::vector<Availability> availability(counters_.size());
    for (const auto& [step, outage] : steps) {
      const auto [time, sign] = step;
      for (const auto& [workload, replicas] : outage->losses) {
        auto& [down, max_down, outage_time, last_change] =
            availability[workload];
        if (down > 0 && down >= counters_[workload].available)
          outage_time += time - last_change;
        max_down = std::max(max_down, down += sign * replicas);
        last_change = time;
      }
    }
    return availability;
  }

  void WriteWorkloads() {
    const std::vector<Availability> availability = ComputeAvailability();
    for (WorkloadId id(0); id < std::ssize(counters_); ++id) {
      const Counters& counters = counters_[id];
      if (counters.kind == v1::PodInfo::KIND_UNSPECIFIED) continue;
      v1::WorkloadImpact& impact = *plan_.add_workloads();
      impact.set_name(workloads_.workload(id).name);
      impact.set_kind(counters.kind);
      impact.set_replicas(std::max(
          counters.replicas, workloads_.GetDesiredReplicas(id).value_or(0)));
      impact.set_lowest_available(
          std::max(0, counters.available - availability[id].max_down));
      impact.set_floor(ComputeFloor(counters));
      impact.set_hours_out(absl::ToDoubleHours(availability[id].outage_time));
      impact.set_loses_data(counters.loses_data);
      impact.set_requires_readiness(!counters.has_unready_pod_up);
    }
    auto& list = *plan_.mutable_workloads();
    std::sort(
        list.pointer_begin(), list.pointer_end(),
        [](const auto* a, const auto* b) { return a->name() < b->name(); });
  }

  const WriterInput& input_;
  const Schedule& schedule_ = input_.schedule;
  v1::Plan& plan_;
  const Fleet& fleet_ = input_.fleet;
  const Workloads& workloads_ = input_.workloads;
  const std::vector<int>& allowances_ = schedule_.timeline.allowances();
  std::vector<Counters> counters_;
  std::vector<Stops> stops_;  // By gang.
  absl::flat_hash_map<WorkloadId, Stops> suspensions_;
  std::map<std::pair<absl::Time, absl::Time>, Outage> outages_;
  // Accelerator time. Durations add up exactly, in any order.
  absl::Duration downtime_;
  absl::Duration idle_time_;
  absl::Duration min_downtime_;
};

void WriteBudgets(const WriterInput& input, v1::Plan& plan) {
  std::vector<int> total(input.budgets.size());
  for (const Unit& unit : input.schedule.units) {
    for (const auto [budget, amount] : unit.demand) total[budget] += amount;
  }
  std::vector<BudgetId> used;
  for (BudgetId id = 0; id < std::ssize(total); ++id) {
    if (total[id] > 0 || input.schedule.timeline.GetPeakUsage(id) > 0)
      used.push_back(id);
  }
  input.SortBudgetsByName(used);
  for (const BudgetId id : used) {
    v1::Budget& budget = *plan.add_budgets() = input.budgets.Describe(id);
    budget.set_demand(total[id]);
    budget.set_peak(input.schedule.timeline.GetPeakUsage(id));
  }
}

}  // namespace

void WriteImpact(const WriterInput& input, v1::Plan& plan) {
  ImpactWriter(input, plan).Write();
  WriteBudgets(input, plan);
}

}  // namespace hostwave
