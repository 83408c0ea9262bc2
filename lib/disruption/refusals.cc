#include "disruption/refusals.h"

#include <algorithm>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "disruption/relocation.h"

namespace hostwave {
namespace {

constexpr int kMaxBudgetsInFix = 10;

std::string FormatPdbNames(const Workloads& workloads, PodId pod) {
  return absl::StrJoin(workloads.pod(pod).pdbs, " and ",
                       [&](std::string* out, PdbId id) {
                         out->append(QualifyName(workloads.pdb(id)));
                       });
}

// The number of healthy pods that a PDB's status does not count yet, if `entry`
// would fit with them; otherwise 0.
int CountStatusLag(const BudgetTracker& tracker, BudgetDemand entry) {
  const BudgetState& state = tracker[entry.budget];
  if (state.kind != v1::Budget::PDB) return 0;
  const PdbState pdb = tracker.workloads().GetPdbState(state.pdb());
  if (state.up - state.reserved - pdb.desired < entry.amount) return 0;
  return tracker.workloads().CountHealthy(state.pdb()) - pdb.healthy;
}

// Whether the pod is unready because of an outage that will end.
bool IsDisplacedByMaintenance(const BudgetTracker& tracker, PodId pod) {
  const std::optional<NodeId> node = tracker.fleet().NodeOf(pod);
  if (!node) return tracker.held_node_count() > 0;
  return tracker.held(*node) || tracker.fleet().node(*node).maintenance_active;
}

// Whether `entry` would fit the allowance if all movable pods left `nodes`.
bool FitsAfterRelocation(
    const BudgetTracker& tracker, absl::Span<const NodeId> nodes,
    BudgetDemand entry,
    PlacementCertainty certainty = PlacementCertainty::kGuaranteed) {
  const int allowance = tracker.GetAllowance(entry.budget);
  for (const NodeId node : nodes) {
    for (const PodId pod : tracker.fleet().PodsOn(node)) {
      if (!CanMove(tracker, pod, certainty)) continue;
      entry.amount -= GetAmount(tracker.ComputeDemand(pod), entry.budget);
    }
  }
  return allowance >= 1 && entry.amount <= allowance;
}

}  // namespace

v1::Refusal CreateRefusal(const Fleet& fleet, absl::Span<const NodeId> nodes,
                          v1::Reason reason, std::string message,
                          std::string fix, bool permanent) {
  v1::Refusal refusal;
  for (const NodeId node : nodes) refusal.add_nodes(fleet.node(node).name);
  std::ranges::sort(*refusal.mutable_nodes());
  refusal.set_reason(reason);
  refusal.set_message(std::move(message));
  refusal.set_fix(std::move(fix));
  refusal.set_permanent(permanent);
  return refusal;
}

std::string FormatNodes(const Fleet& fleet, absl::Span<const NodeId> nodes) {
  std::vector<absl::string_view> names;
  for (const NodeId node : nodes) names.push_back(fleet.node(node).name);
  if (names.size() == 1) return absl::StrCat("node ", names[0]);
  std::ranges::sort(names);
  return absl::StrCat("the unit of ", names.size(), " nodes (",
                      FormatList(names, 2), ")");
}

std::optional<v1::Refusal> FindPodBlocker(const BudgetTracker& tracker,
                                          PodId id) {
  const Fleet& fleet = tracker.fleet();
  const Workloads& workloads = tracker.workloads();
  const PodClassification& pod = workloads.pod(id);
  if (!pod.live()) return std::nullopt;
  // A Ready pod of an incomplete gang, or on a failed node, has no demand, but
  // the eviction API still enforces its PDB.
  const std::optional<NodeId> node = fleet.NodeOf(id);
  const bool may_lack_demand =
      pod.gang != kNone ||
      (node && tracker.down(*node) && !fleet.node(*node).ready &&
       !fleet.node(*node).maintenance_active);
  const std::optional<PodId> predecessor = workloads.FindUnreadyPredecessor(
      id,
      [&](PodId other) { return IsDisplacedByMaintenance(tracker, other); });
  if (pod.kind != PodKind::kFragile && pod.healthy && pod.pdbs.size() <= 1 &&
      !may_lack_demand && !predecessor) {
    return std::nullopt;  // The common case: only the budgets apply.
  }
  const Rules& rules = tracker.rules();
  const auto refuse = [&](v1::Reason reason, absl::string_view description,
                          std::string fix, bool permanent) {
    v1::Refusal refusal = CreateRefusal(
        fleet, {}, reason,
        absl::StrCat("pod ", QualifyName(fleet.pod(id)), " ", description),
        std::move(fix), permanent);
    refusal.add_workloads(workloads.workload(pod.workload).name);
    return refusal;
  };

  if (pod.kind == PodKind::kFragile && !rules.policy().allow_pod_loss()) {
    return refuse(v1::FRAGILE_POD, workloads.GetFragility(id),
                  pod.replica
                      ? "move it yourself, or set allow_pod_loss in the policy"
                      : "let it finish (when_idle in the policy waits for "
                        "that), or set allow_pod_loss",
                  pod.replica);
  }
  if (predecessor) {
    const std::string& name = fleet.pod(*predecessor).name;
    return refuse(
        v1::NOT_RECREATED,
        absl::StrCat("would not be re-created, since ", name,
                     " is not Ready and an OrderedReady StatefulSet waits for "
                     "each lower ordinal"),
        absl::StrCat("make ", name,
                     " Ready, or if the StatefulSet's podManagementPolicy is "
                     "Parallel, add the StatefulSet to the input"),
        false);
  }
  // Suspension and deletion bypass the eviction API, and a pod under a
  // handshake PDB is evicted only after its release.
  if (workloads.workload(pod.workload).suspend || pod.awaits_handshake ||
      std::ranges::all_of(pod.pdbs, [&](PdbId pdb) {
        return rules.IsOverridden(workloads.pdb(pdb));
      })) {
    return std::nullopt;
  }
  switch (workloads.PredictEviction(id)) {
    case Eviction::kMultiplePdbs:
      return refuse(
          v1::OVERLAPPING_BUDGETS,
          absl::StrCat("is under the PDBs ", FormatPdbNames(workloads, id),
                       ", and Kubernetes evicts no pod that has "
                       "more than one"),
          "narrow their selectors so that only one selects it", true);
    case Eviction::kUnhealthy:
      return refuse(
          v1::UNHEALTHY_POD,
          absl::StrCat("is not Ready, and PDB ", FormatPdbNames(workloads, id),
                       " forbids its eviction"),
          "make the workload healthy, or set the PDB's "
          "unhealthyPodEvictionPolicy to AlwaysAllow",
          false);
    case Eviction::kBudgetExhausted:
      if (!may_lack_demand || !tracker.ComputeDemand(id).empty()) break;
      return refuse(v1::BUDGET_SPENT,
                    absl::StrCat("is under PDB ", FormatPdbNames(workloads, id),
                                 ", which allows no eviction now"),
                    "wait until more of its pods are Ready", false);
    case Eviction::kAccepted:
      break;
  }
  return std::nullopt;
}

std::optional<v1::Refusal> FindFirstBlocker(const BudgetTracker& tracker,
                                            absl::Span<const NodeId> nodes,
                                            const PodSet& exempt_pods) {
  const Fleet& fleet = tracker.fleet();
  std::vector<PodId> pods;
  for (const NodeId node : nodes) {
    for (const PodId pod : fleet.PodsOn(node)) {
      if (FindPodBlocker(tracker, pod) && !exempt_pods.contains(pod)) {
        pods.push_back(pod);
      }
    }
  }
  if (pods.empty()) return std::nullopt;
  SortPods(fleet, pods);
  v1::Refusal refusal = *FindPodBlocker(tracker, pods[0]);
  refusal.MergeFrom(
      CreateRefusal(fleet, nodes, refusal.reason(), "", "", false));
  return refusal;
}

std::optional<BudgetDemand> FindExcess(const BudgetTracker& tracker,
                                       const Demand& demand) {
  const auto rank = [&](const BudgetDemand& entry) {
    return std::tuple<bool, const std::string&>(
        entry.amount <= tracker.GetLimit(entry.budget),
        tracker[entry.budget].name);
  };
  std::optional<BudgetDemand> worst;
  for (const BudgetDemand& entry : demand) {
    if (entry.amount <= tracker.GetAllowance(entry.budget)) continue;
    if (!worst || rank(entry) < rank(*worst)) worst = entry;
  }
  return worst;
}

std::string DescribeBudgetFix(const BudgetTracker& tracker, BudgetId budget,
                              int amount) {
  const BudgetState& state = tracker[budget];
  const int limit =
      tracker.GetLimit(budget) + amount - tracker.GetAllowance(budget);
  const int remaining = tracker.GetExpectedCount(budget) - limit;
  switch (state.kind) {
    case v1::Budget::PDB:
      if (!tracker.workloads().pdb(state.pdb()).min_available)
        return absl::StrCat("raise maxUnavailable to ", limit);
      return absl::StrCat("lower minAvailable to ", std::max(0, remaining));
    case v1::Budget::FLOOR:
      // A policy cannot say "keep: 0".
      if (remaining <= 0) return "remove the floor";
      return absl::StrCat("lower the floor to ", remaining);
    case v1::Budget::DEFAULT:
      return absl::StrCat("give the workload a PDB with maxUnavailable ",
                          limit);
    case v1::Budget::CAP:
      return absl::StrCat("raise the cap to ", limit);
    case v1::Budget::BATCH_SIZE:
      return absl::StrCat("raise batch_size to ", limit);
    default:
      return absl::StrCat(
          "add the pods and PDBs to the input, or set batch_size to ", limit);
  }
}

v1::Refusal RefuseBudgetDemand(const BudgetTracker& tracker,
                               absl::Span<const NodeId> nodes,
                               BudgetDemand entry, RelocationMode moves) {
  const Fleet& fleet = tracker.fleet();
  const BudgetState& state = tracker[entry.budget];
  const int allowance = tracker.GetAllowance(entry.budget);
  const int limit = tracker.GetLimit(entry.budget);
  const std::string demand_text =
      nodes.empty() ? absl::StrCat("stopping it takes ", entry.amount)
                    : absl::StrCat(FormatNodes(fleet, nodes),
                                   state.counts_nodes() ? " takes " : " holds ",
                                   entry.amount);
  const auto refuse = [&](v1::Reason reason, absl::string_view allowed,
                          std::string fix) {
    return CreateRefusal(
        fleet, nodes, reason,
        absl::StrCat(state.name, " allows ", allowed, " ", demand_text),
        std::move(fix), /*permanent=*/reason == v1::BUDGET_TOO_SMALL);
  };
  const std::string budget_fix =
      DescribeBudgetFix(tracker, entry.budget, entry.amount);
  const bool is_pdb = state.kind == v1::Budget::PDB;
  v1::Refusal refusal;
  if (is_pdb && tracker.workloads().GetPdbState(state.pdb()).failed) {
    refusal = refuse(
        v1::BUDGET_UNCOMPUTABLE,
        "nothing, since Kubernetes cannot count the replicas of its pods' "
        "owner, and",
        "wait for the pods to finish (when_idle in the policy does), or give "
        "the PDB an integer minAvailable");
  } else if (entry.amount > limit) {
    refusal = refuse(v1::BUDGET_TOO_SMALL,
                     absl::StrCat(std::max(0, limit), " but"), budget_fix);
  } else if (const int uncounted = CountStatusLag(tracker, entry);
             uncounted > 0) {
    refusal =
        refuse(v1::BUDGET_SPENT,
               absl::StrCat(std::max(0, allowance),
                            " now, since its status has yet to count ",
                            FormatCount(uncounted, "healthy pod"), ", but"),
               "retry; if the status stays stale, annotate the PDB, which "
               "makes Kubernetes "
               "count its pods");
  } else {
    const char* noun = state.counts_nodes() ? "node"
                       : is_pdb             ? "pod"
                                            : "replica";
    refusal = refuse(
        v1::BUDGET_SPENT,
        absl::StrCat(std::max(0, allowance), " now (", limit,
                     " when all are healthy) but"),
        absl::StrCat("wait for ", FormatCount(entry.amount - allowance, noun),
                     " to become available, or ", budget_fix));
  }
  if (moves == RelocationMode::kPlanned &&
      FitsAfterRelocation(tracker, nodes, entry)) {
    absl::StrAppend(refusal.mutable_fix(),
                    ", or add a node with free capacity for its pods");
  } else if (moves == RelocationMode::kPlanned &&
             state.kind == v1::Budget::DEFAULT &&
             FitsAfterRelocation(tracker, nodes, entry,
                                 PlacementCertainty::kBestEffort)) {
    absl::StrAppend(refusal.mutable_fix(),
                    ", or move its pods yourself, since a plan moves no gang "
                    "and no pod with volumes or placement constraints");
  }
  refusal.set_budget(state.name);
  return refusal;
}

v1::Refusal RefuseDemand(const BudgetTracker& tracker,
                         absl::Span<const NodeId> nodes, Demand demand,
                         RelocationMode moves) {
  const auto refuse_worst = [&] {
    const BudgetDemand worst = *FindExcess(tracker, demand);
    demand.erase(
        std::ranges::find(demand, worst.budget, &BudgetDemand::budget));
    return RefuseBudgetDemand(tracker, nodes, worst, moves);
  };
  v1::Refusal refusal = refuse_worst();
  for (int count = 1; count < kMaxBudgetsInFix && FindExcess(tracker, demand);
       ++count) {
    const v1::Refusal other = refuse_worst();
    absl::StrAppend(refusal.mutable_fix(), "; and for ", other.budget(), ", ",
                    other.fix());
  }
  return refusal;
}

}  // namespace hostwave
