#include "runner/drain.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "runner/job_steps.h"
#include "runner/records.h"
#include "runner/unit_queries.h"
#include "selector/match.h"
#include "workload/host_state.h"

namespace hostwave::run {
namespace {

// How often one controller's pods may return to a unit's cordoned nodes.
constexpr int kMaxArrivals = 3;

bool MustStop(const Context& context, PodId id, const Node& node) {
  // Without a kubelet, a terminating pod is never removed.
  return context.workloads().pod(id).kind != PodKind::kIgnored &&
         (node.ready || !context.fleet().pod(id).terminating);
}

// The hosts are back from maintenance, and the upgrades have yet to start.
bool HasOnlyUpgradesLeft(const Fleet& fleet, const UnitState& unit) {
  const auto is_back = [&](const UnitNode& entry) {
    const auto& [index, baseline, id, node] = entry;
    return DescribeUnusability(fleet, node, baseline).empty() &&
           !HasMaintenanceBegun(fleet, node, baseline) &&
           (!baseline.triggered() || HasRestarted(fleet, node, baseline));
  };
  return NeedsUpgrade(fleet, unit) &&
         std::ranges::none_of(unit.record().upgrades(), IsChangingPool) &&
         std::ranges::all_of(ListUnitNodes(fleet, unit), is_back);
}

// One pass over a unit's pods, which stops those that may be stopped now.
class DrainPass {
 public:
  DrainPass(const Context& context, UnitState& unit)
      : context_(context),
        unit_(unit),
        fleet_(context.fleet()),
        ledger_(context.ledger()),
        workloads_(context.workloads()) {}

  void Drain(const std::vector<PodId>& pods) {
    for (PodId id : pods) {
      if (!KeepsReturning(id)) continue;
      const Pod& pod = fleet_.pod(id);
      return FailUnit(
          context_, unit_, "pods of ", GetWorkload(context_, id).name,
          " keep returning to the cordoned node ", pod.node,
          ", since they have the toleration ", FormatCordonToleration(pod),
          "; tolerate only the taints that they need");
    }
    const absl::flat_hash_set<absl::string_view> moves(
        unit_.record().moves().begin(), unit_.record().moves().end());
    const auto is_moving = [&](PodId id) {
      return moves.contains(QualifyName(fleet_.pod(id)));
    };
    // Suspending a job would use budget that a pending move still needs. Once
    // maintenance has begun, there is no time to wait for the move.
    std::vector<PodId> pending_moves;
    if (!moves.empty() && !SummarizeEvents(fleet_, unit_).has_begun)
      std::ranges::copy_if(pods, std::back_inserter(pending_moves), is_moving);
    const auto awaits_move = [&](PodId id) {
      return std::ranges::any_of(pending_moves, [&](PodId other) {
        return ledger_.HaveCommonBudget(id, other);
      });
    };
    std::vector<PodId> cpu_pods, moving_pods, other_pods;
    for (PodId id : pods) {
      const Pod& pod = fleet_.pod(id);
      if (AwaitHandshake(id)) continue;
      if (IsSuspendable(context_, id) && !is_moving(id) &&
          (pod.terminating || awaits_move(id) || Suspend(id)))
        continue;
      if (!pod.wants_accelerator() && workloads_.pod(id).gang == kNone) {
        cpu_pods.push_back(id);
      } else {
        (is_moving(id) ? moving_pods : other_pods).push_back(id);
      }
    }
    if (EvictAll(cpu_pods)) {
      // A moved pod's replacement must claim its capacity before other pods do.
      EvictNext(moving_pods);
      if (moving_pods.empty()) EvictAll(other_pods);
    }
    if (is_rate_limited_) context_.queue.Subscribe(unit_, kRecoveryTopic);
    if (HasExpired()) HandleTimeout(pods);
  }

  void Relocate(const std::vector<PodId>& pods, std::vector<PodId> displaced,
                const std::string& timeout_reason) {
    // Once a pod is gone, its replacement is first in the scheduler's queue.
    if (pods.empty() || std::ssize(pods) < unit_.record().moves_size()) {
      for (PodId id : displaced) {
        if (unit_.is_failed() || fleet_.pod(id).terminating) continue;
        IsSuspendable(context_, id) ? Suspend(id) : Evict(id);
      }
    }
    if (!unit_.is_failed()) EvictNext(pods);
    context_.queue.Subscribe(unit_, kRecoveryTopic);
    if (!HasExpired()) return;
    displaced.append_range(pods);
    Requeue(displaced, timeout_reason);
  }

 private:
  bool KeepsReturning(PodId id) const {
    const PodClassification& pod = workloads_.pod(id);
    if (!pod.tolerates_cordon || pod.terminating) return false;
    const auto count =
        unit_.arrival_counts.find(fleet_.pod(id).controller.name);
    return count != unit_.arrival_counts.end() && count->second >= kMaxArrivals;
  }

  // Whether the pod's operator has yet to release it. That may take as long as
  // its jobs do, so the drain's timeout counts only from Google's start time.
  bool AwaitHandshake(PodId id) {
    if (!workloads_.pod(id).awaits_handshake ||
        workloads_.PredictEviction(id) == Eviction::kAccepted) {
      return false;
    }
    is_rate_limited_ = true;
    const MaintenanceEvents events = SummarizeEvents(fleet_, unit_);
    if (!events.has_begun && context_.now() < events.due)
      unit_.RestartTimeout(context_.now());
    return true;
  }

  // Returns false if the pod must be evicted instead: it is in no gang, and the
  // budgets do not allow stopping its entire job.
  bool Suspend(PodId id) {
    const auto [entry, is_new] =
        is_suspending_.try_emplace(workloads_.pod(id).workload);
    if (is_new) entry->second = SuspendJob(context_, unit_, id);
    is_rate_limited_ |= !entry->second;
    return entry->second || workloads_.pod(id).gang != kNone;
  }

  bool TryMarkStopped(PodId id) {
    const bool is_protected = workloads_.pod(id).kind == PodKind::kFragile &&
                              !context_.policy().allow_pod_loss();
    if (is_protected || !ledger_.MayStop(id, unit_.id())) {
      is_rate_limited_ = true;
      return false;
    }
    ledger_.MarkStopped(id);
    return true;
  }

  bool HasOverriddenPdb(PodId id) const {
    return std::ranges::any_of(workloads_.pod(id).pdbs, [this](PdbId pdb) {
      return ledger_.rules().IsOverridden(workloads_.pdb(pdb));
    });
  }

  // Returns true if the pod is terminating, or its eviction has succeeded.
  bool Evict(PodId id) {
    const Pod& pod = fleet_.pod(id);
    if (pod.terminating) return true;
    // Evicting the leader stops the entire group, and counts as no restart.
    if (const auto leader = workloads_.FindLeaderToEvictFirst(id)) {
      context_.queue.Subscribe(unit_, kRecoveryTopic);
      Evict(*leader);
      return false;
    }
    const std::string name = absl::StrCat(QualifyName(pod), "/", pod.uid);
    std::string key = MakeAttemptKey(unit_, "evict/", name);
    const PendingAction& eviction = context_.actions.GetAction(unit_, key);
    const bool was_rejected =
        eviction.result.outcome() == v1::ActionResult::RETRY ||
        eviction.result.outcome() == v1::ActionResult::REFUSED;
    const bool should_delete = was_rejected && HasOverriddenPdb(id);
    if (should_delete) key = MakeAttemptKey(unit_, "delete/", name);
    if (context_.actions.IsDue(unit_, key)) {
      if (eviction.try_count > 0) ledger_.UnmarkStopped(id);
      if (!TryMarkStopped(id)) return false;
    }
    const v1::ActionResult* result =
        context_.actions.Send(unit_, key, [&](v1::Action& action) {
          *(should_delete ? action.mutable_delete_pod()
                          : action.mutable_evict()) = MakePodRef(pod);
        });
    if (result == nullptr) {
      const Eviction prediction = workloads_.PredictEviction(id);
      is_rate_limited_ |=
          was_rejected && (prediction == Eviction::kBudgetExhausted ||
                           prediction == Eviction::kUnhealthy);
      return false;
    }
    if (IsSuccess(*result)) return true;
    ledger_.UnmarkStopped(id);
    FailUnit(context_, unit_, "cannot evict ", QualifyName(pod), ": ",
             result->message());
    return false;
  }

  bool EvictAll(const std::vector<PodId>& pods) {
    bool are_evicted = true;
    for (PodId id : pods) are_evicted &= !unit_.is_failed() && Evict(id);
    return are_evicted && !unit_.is_failed();
  }

  // Evicts the first of `pods`, unless one of them is still terminating.
  void EvictNext(const std::vector<PodId>& pods) {
    const auto is_terminating = [&](PodId id) {
      return fleet_.pod(id).terminating;
    };
    if (!pods.empty() && std::ranges::none_of(pods, is_terminating))
      Evict(pods[0]);
  }

  // `pods` keep running, although the attempts to evict them marked them
  // stopped.
  void Requeue(const std::vector<PodId>& pods, const std::string& reason) {
    for (PodId id : pods) {
      IsSuspendable(context_, id)
          ? context_.jobs.UnmarkStopped(GetWorkload(context_, id).name)
          : ledger_.UnmarkStopped(id);
    }
    unit_.RecordBlockedAttempt(reason);
    RequeueUnit(context_, unit_, reason);
  }

  absl::Duration ComputeTimeout() const {
    const absl::Duration grace = GetMaxGracePeriod(fleet_, unit_);
    return context_.drain_timeout() + grace +
           unit_.record().moves_size() *
               (grace + GetRecoveryTime(context_.policy()));
  }

  bool HasExpired() const {
    return !unit_.is_failed() && HasTimedOut(context_, unit_, ComputeTimeout());
  }

  void HandleTimeout(const std::vector<PodId>& pods) {
    // A host that goes down ends the drain, so that gets the longer timeout.
    const bool has_begun = SummarizeEvents(fleet_, unit_).has_begun &&
                           !HasOnlyUpgradesLeft(fleet_, unit_);
    if (has_begun && !HasTimedOut(context_, unit_, context_.return_timeout()))
      return;
    std::vector<std::string> names;
    for (PodId id : pods) names.push_back(QualifyName(fleet_.pod(id)));
    const std::string reason =
        "the drain has not stopped " + FormatList(names, 10);
    // The budget may need the capacity of the cordoned nodes to recover.
    if (is_rate_limited_ && !has_begun)
      return Requeue(pods, reason + ", which may not be stopped now");
    FailIfTimedOut(context_, unit_, ComputeTimeout(), reason);
  }

  const Context& context_;
  UnitState& unit_;
  const Fleet& fleet_;
  LiveLedger& ledger_;
  const Workloads& workloads_;
  absl::flat_hash_map<WorkloadId, bool> is_suspending_;  // From SuspendJob.
  bool is_rate_limited_ = false;  // A budget kept a pod from being stopped.
};

}  // namespace

void DrainUnit(const Context& context, UnitState& unit) {
  const Fleet& fleet = context.fleet();
  const auto is_cordoned = [&](NodeId id) { return fleet.node(id).cordoned; };
  // If someone has uncordoned a node, pods would arrive as fast as they leave.
  if (!unit.in_service() &&
      !std::ranges::all_of(ListNodes(fleet, unit), is_cordoned))
    return EnterPhase(context, unit, v1::Unit::CORDONING);
  const std::vector<PodId> pods = ListPodsToDrain(context, unit);
  if (!pods.empty()) return DrainPass(context, unit).Drain(pods);
  EnterPhase(context, unit,
             unit.in_service() ? v1::Unit::UPGRADING : v1::Unit::TRIGGERING);
}

void RelocatePods(const Context& context, UnitState& unit,
                  const std::vector<PodId>& pods,
                  const std::vector<PodId>& displaced,
                  const std::string& timeout_reason) {
  DrainPass(context, unit).Relocate(pods, displaced, timeout_reason);
}

std::vector<PodId> ListPodsToDrain(const Context& context,
                                   const UnitState& unit) {
  const Fleet& fleet = context.fleet();
  const Workloads& workloads = context.workloads();
  std::vector<PodId> pods;
  for (NodeId node : ListNodesToDisrupt(fleet, unit)) {
    for (PodId id : fleet.PodsOn(node)) {
      if (MustStop(context, id, fleet.node(node)) &&
          (!unit.in_service() ||
           (IsSuspendable(context, id) && workloads.pod(id).gang != kNone))) {
        pods.push_back(id);
      }
    }
  }
  SortPods(fleet, pods);
  std::ranges::stable_partition(pods,
                                [&](PodId id) { return !fleet.pod(id).ready; });
  return pods;
}

bool IsDrained(const Context& context, NodeId node) {
  const Fleet& fleet = context.fleet();
  return fleet.node(node).cordoned &&
         std::ranges::none_of(fleet.PodsOn(node), [&](PodId pod) {
           return MustStop(context, pod, fleet.node(node));
         });
}

}  // namespace hostwave::run
