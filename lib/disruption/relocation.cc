#include "disruption/relocation.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "base/text.h"

namespace hostwave {
namespace {

// Allocates capacity for all of `pods` and appends to `moves`, or for none.
bool AllocateAll(const Fleet& fleet, absl::Span<const PodId> pods,
                 CapacityIndex& capacity, std::vector<PodMove>& moves) {
  const size_t initial_size = moves.size();
  for (const PodId pod : pods) {
    const std::optional<NodeId> to = capacity.Allocate(fleet.pod(pod));
    if (!to) {
      capacity.Release(absl::MakeSpan(moves).subspan(initial_size));
      moves.resize(initial_size);
      return false;
    }
    moves.push_back({pod, *to});
  }
  return true;
}

}  // namespace

std::optional<Resources> ComputeFreeCapacity(const BudgetTracker& tracker,
                                             NodeId id,
                                             const PodSet& removed_pods,
                                             PlacementCertainty certainty) {
  const Fleet& fleet = tracker.fleet();
  if (!fleet.nodes().Contains(id)) return std::nullopt;
  const Node& node = fleet.node(id);
  if (node.down() || node.cordoned || !tracker.has_pod_data(id))
    return std::nullopt;
  Resources free = node.allocatable;
  for (const PodId pod_id : fleet.PodsOn(id)) {
    const PodClassification& pod = tracker.workloads().pod(pod_id);
    if (pod.finished || removed_pods.contains(pod_id)) continue;
    if (pod.has_unmodeled_effects &&
        certainty == PlacementCertainty::kGuaranteed)
      return std::nullopt;
    free -= pod.requests;
  }
  return free;
}

bool CanMove(const BudgetTracker& tracker, PodId id,
             PlacementCertainty certainty) {
  const PodClassification& pod = tracker.workloads().pod(id);
  if (pod.terminating || pod.awaits_handshake) return false;
  if (certainty == PlacementCertainty::kGuaranteed)
    return pod.kind == PodKind::kServing && pod.portable && pod.gang == kNone;
  return pod.kind == PodKind::kServing ||
         (pod.kind == PodKind::kBatch && pod.gang == kNone);
}

std::vector<PodId> ListCoMovingPods(const BudgetTracker& tracker, PodId pod,
                                    absl::Span<const NodeId> nodes,
                                    PlacementCertainty certainty) {
  if (!CanMove(tracker, pod, certainty)) return {};
  const GangId gang = tracker.workloads().pod(pod).gang;
  if (gang == kNone) return {pod};
  std::vector<PodId> members;
  for (const PodId member : tracker.workloads().gang(gang).pods) {
    if (!std::ranges::contains(nodes, tracker.fleet().NodeOf(member))) continue;
    if (!CanMove(tracker, member, certainty)) return {};
    members.push_back(member);
  }
  SortPods(tracker.fleet(), members);
  return members;
}

std::optional<std::vector<PodMove>> PlanRelocations(
    const BudgetTracker& tracker, absl::Span<const NodeId> nodes,
    const PodSet& exempt_pods, absl::FunctionRef<int(BudgetId)> allowance,
    absl::FunctionRef<int(BudgetId)> slack, CapacityIndex& capacity,
    Demand& demand, PlacementCertainty certainty) {
  const Fleet& fleet = tracker.fleet();
  const auto exceeds_slack = [&](const BudgetDemand& entry) {
    return entry.amount > 0 && entry.amount > slack(entry.budget);
  };
  std::vector<PodId> pods;
  for (const NodeId node : nodes) {
    for (const PodId pod : fleet.PodsOn(node)) {
      if (CanMove(tracker, pod, certainty) && !exempt_pods.contains(pod))
        pods.push_back(pod);
    }
  }
  SortPods(fleet, pods);
  std::ranges::stable_sort(pods, {}, [&](PodId pod) {
    return std::pair(!CanMove(tracker, pod),
                     fleet.pod(pod).requests.accelerators());
  });

  Demand remaining = demand;
  const auto find_entry = [&](BudgetId id) -> BudgetDemand& {
    return *std::ranges::lower_bound(remaining, id, {}, &BudgetDemand::budget);
  };
  const auto reduces_excess = [&](BudgetDemand entry) {
    return exceeds_slack(find_entry(entry.budget));
  };
  const auto fits_allowance = [&](BudgetDemand entry) {
    return entry.amount <= allowance(entry.budget);
  };
  std::vector<PodMove> moves;
  absl::flat_hash_set<GangId> visited_gangs;
  for (const PodId pod : pods) {
    const GangId gang = tracker.workloads().pod(pod).gang;
    if (gang != kNone && !visited_gangs.insert(gang).second) continue;
    const Demand pod_demand = tracker.ComputeDemand(pod);
    if (std::ranges::none_of(pod_demand, reduces_excess) ||
        !std::ranges::all_of(pod_demand, fits_allowance))
      continue;
    const std::vector<PodId> group =
        ListCoMovingPods(tracker, pod, nodes, certainty);
    if (group.empty() || !AllocateAll(fleet, group, capacity, moves)) continue;
    for (const auto [id, amount] : pod_demand) find_entry(id).amount -= amount;
  }
  if (std::ranges::any_of(remaining, exceeds_slack)) {
    capacity.Release(moves);
    return std::nullopt;
  }
  NormalizeDemand(remaining);
  demand = std::move(remaining);
  return moves;
}

v1::Move ToProto(const Fleet& fleet, const PodMove& move) {
  v1::Move proto;
  proto.set_pod(QualifyName(fleet.pod(move.pod)));
  proto.set_to(fleet.node(move.to).name);
  return proto;
}

}  // namespace hostwave
