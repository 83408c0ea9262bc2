#include <algorithm>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/text.h"
#include "hostwave/select.h"
#include "verifier/checks.h"

namespace hostwave::verifier {
namespace {

// Why a drain cannot stop `pod`, as the predicate of a sentence.
std::optional<absl::string_view> FindDrainBlocker(
    const VerificationInput& input, PodId pod) {
  const Workloads& workloads = input.workloads;
  const PodClassification& pod_class = workloads.pod(pod);
  if (!pod_class.live()) return std::nullopt;
  if (pod_class.kind == PodKind::kFragile && !input.policy.allow_pod_loss())
    return "would be lost, or lose its local volume";
  const auto will_recover = [&](PodId other) {
    const std::optional<NodeId> node = input.fleet.NodeOf(other);
    return node && input.fleet.node(*node).maintenance_active;
  };
  if (workloads.FindUnreadyPredecessor(pod, will_recover))
    return "would not be re-created while one with a lower ordinal is not "
           "Ready";
  if (pod_class.awaits_handshake ||
      (pod_class.kind == PodKind::kBatch &&
       workloads.workload(pod_class.workload).suspend))
    return std::nullopt;
  const auto pdb_count = std::ranges::count_if(pod_class.pdbs, [&](PdbId pdb) {
    return !input.rules.IsOverridden(workloads.pdb(pdb));
  });
  // CheckBudgets handles a healthy pod under one PDB.
  if (pdb_count == 0 || (pdb_count == 1 && pod_class.healthy))
    return std::nullopt;
  const Eviction response = workloads.PredictEviction(pod);
  if (response == Eviction::kAccepted) return std::nullopt;
  if (response != Eviction::kMultiplePdbs)
    return "is not Ready, and its PDB does not allow its eviction";
  if (pdb_count > 1) return "is under several PDBs, so it cannot be evicted";
  return std::nullopt;
}

// Why `move` may fail, apart from the capacity of its destination.
std::optional<absl::string_view> FindMoveBlocker(const CheckContext& context,
                                                 const Move& move) {
  const Fleet& fleet = context.fleet;
  const Pod& pod = fleet.pod(move.pod);
  const PodClassification& pod_class = context.workloads.pod(move.pod);
  const Node& to = fleet.node(move.to);
  if (pod_class.kind != PodKind::kServing) return "it is no serving pod";
  if (pod_class.gang != kNone) return "it is one of a gang";
  if (pod_class.awaits_handshake) return "a handshake PDB selects it";
  if (pod.constrained) return "it has constraints that are not modelled";
  if (!Admits(to, pod)) return "that node's labels or taints refuse it";
  if (to.down() || to.cordoned) return "that node is down or cordoned";
  if (!fleet.HasPodData(move.to)) return "that node has no pod data";
  for (const PodId other : fleet.PodsOn(move.to)) {
    if (fleet.pod(other).repels && !fleet.pod(other).finished())
      return "a pod there has anti-affinity";
  }
  return std::nullopt;
}

}  // namespace

void CheckPods(const CheckContext& context) {
  const auto report = [&](PodId pod, const auto&... problem) {
    context.violations.Add(Violation::POD_BLOCKS, {*context.fleet.NodeOf(pod)},
                           "pod ", QualifyName(context.fleet.pod(pod)), " ",
                           problem...);
  };
  NodeSet planned;
  for (const Task& task : context.plan.tasks) {
    for (const NodeId node : task.drained_nodes) planned.Insert(node);
  }
  for (const PodId pod : context.fleet.pods()) {
    const std::optional<NodeId> node = context.fleet.NodeOf(pod);
    if (!node || !planned.Contains(*node)) continue;
    const auto blocker = FindDrainBlocker(context.input, pod);
    if (blocker && !context.plan.awaited_pods.contains(pod))
      report(pod, *blocker);
  }
  for (const PodId pod : context.plan.awaited_pods) {
    if (context.workloads.pod(pod).awaited) continue;
    const PodKind kind = context.workloads.pod(pod).kind;
    const bool may_end = kind == PodKind::kBatch || kind == PodKind::kFragile;
    report(pod, "is waited for, but ",
           may_end ? "the policy lacks when_idle" : "will not end");
  }
}

void CheckMoves(const CheckContext& context) {
  const Fleet& fleet = context.fleet;
  std::vector outage_ends(fleet.node_id_limit(), absl::InfinitePast());
  for (const Task& task : context.plan.tasks) {
    if (task.outage_index == kNone) continue;
    for (const NodeId node : task.drained_nodes)
      outage_ends[node] = std::max(outage_ends[node], task.downtime.end);
  }
  absl::flat_hash_map<NodeId, Resources> requests_by_destination;
  for (const Task& task : context.plan.tasks) {
    for (const Move& move : task.moves) {
      requests_by_destination[move.to] += fleet.pod(move.pod).requests;
      auto blocker = FindMoveBlocker(context, move);
      if (outage_ends[move.to] > task.downtime.start)
        blocker = "that node has an outage still to come";
      if (!blocker) continue;
      context.violations.Add(Violation::NO_ROOM, {move.to}, "pod ",
                             QualifyName(fleet.pod(move.pod)),
                             " cannot move as planned, since ", *blocker);
    }
  }
  std::vector<NodeId> overcommitted;
  for (auto& [node, requests] : requests_by_destination) {
    for (const PodId pod : fleet.PodsOn(node)) {
      if (!fleet.pod(pod).finished() && !context.plan.moved_pods.contains(pod))
        requests += fleet.pod(pod).requests;
    }
    if (!fleet.node(node).allocatable.Covers(requests))
      overcommitted.push_back(node);
  }
  context.violations.AddIfAny(
      Violation::NO_ROOM, overcommitted,
      "more pods move to these nodes than their free capacity allows");
}

}  // namespace hostwave::verifier
