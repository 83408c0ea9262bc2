#include "runner/workflows/stepped_surge.h"

#include <algorithm>

#include "budget/budget_tracker.h"
#include "budget/worst_case.h"
#include "runner/drain.h"
#include "runner/records.h"
#include "runner/unit_queries.h"

namespace hostwave::run {

// Whether the round would be admitted now. Also updates its reservation.
bool SteppedSurge::RoundStillFits() const {
  context_.ledger().Reserve(unit_.id(), {});
  BudgetUsages usages = ComputeRoundUsage(
      context_, unit_, unit_.record().upgrades(0).round().width());
  const bool fits = FindExceeded(usages) == nullptr;
  context_.ledger().Reserve(unit_.id(), std::move(usages));
  return fits && FindPodLostByUpgrade(context_, unit_) == nullptr &&
         ListPodsToDrain(context_, unit_).empty();
}

bool SteppedSurge::BeginRound() {
  if (context_.run.is_aborting || !NeedsUpgrade(fleet_, unit_, state_)) {
    v1::Unit& record = context_.units.Mutate(unit_);
    if (state_.has_first_round_start())
      *record.mutable_start() = state_.first_round_start();
    EnterStep(Step::DONE);
    return false;
  }
  // Only an admission sets the width.
  if (state_.has_round() && RoundStillFits()) return true;
  // The ledger counts terminating pods only once a unit is in flight, so an
  // admission that has just been given would be given again at once.
  if (state_.has_round() && FromProto(unit_.record().start()) ==
                                FromProto(unit_.record().phase_start())) {
    context_.queue.Subscribe(unit_, kRecoveryTopic);
    if (!HasTimedOut(context_, unit_,
                     GetMaxGracePeriod(fleet_, unit_) +
                         ComputeRoundDuration(context_.policy())))
      return false;
    unit_.RecordBlockedAttempt(
        "its budgets wait for pods that are terminating");
  }
  Requeue();
  return false;
}

void SteppedSurge::Requeue() {
  v1::Unit& record = context_.units.Mutate(unit_);
  MutateState().clear_round();
  if (unit_.is_inherited || !record.closed_nodes().empty())
    return RequeueUnit(context_, unit_, "its round has ended");
  record.clear_start();
  record.set_attempt(record.attempt() + 1);
  EnterPhase(context_, unit_, v1::Unit::WAITING);
}

// A pod that is not Ready uses nothing of a budget that is already exceeded,
// but would if it became Ready before GKE evicts it. Each such pod gets the
// whole recovery time, unless it arrives after `drain_timeout`.
bool SteppedSurge::WaitForStartingPods() {
  const BudgetTracker& budgets = context_.ledger().budgets();
  const auto is_exceeded = [&](BudgetId id) { return budgets.IsExceeded(id); };
  const absl::Time deadline =
      FromProto(unit_.record().phase_start()) + context_.drain_timeout();
  bool has_starting_pods = false;
  for (const PodId id : ViewPods(fleet_, ListOldNodes())) {
    if (!budgets.workloads().pod(id).live() ||
        std::ranges::none_of(budgets.GetPodBudgets(id), is_exceeded))
      continue;
    has_starting_pods = true;
    if (round_.starting_pod_uids.insert(fleet_.pod(id).uid).second &&
        context_.now() < deadline)
      unit_.RestartTimeout(context_.now());
  }
  return has_starting_pods &&
         !HasTimedOut(context_, unit_, GetRecoveryTime(context_.policy()));
}

// Whether GKE takes all old nodes together, so that there is nothing to cancel.
bool SteppedSurge::IsLastRound() const {
  const std::vector<NodeId> nodes = ListOldNodes();
  const auto is_in_first_zone = [&](NodeId id) {
    return fleet_.node(id).hardware.zone == fleet_.node(nodes[0]).hardware.zone;
  };
  return !SurgesNodeByNode(fleet_, unit_) ||
         (std::ssize(nodes) <= state_.round().width() &&
          std::ranges::all_of(nodes, is_in_first_zone));
}

// A crash or a busy cluster can put hours between admission and request.
Surge::Decision SteppedSurge::CheckRequest() {
  const bool is_upgraded =
      ListOldNodes().empty() && !fleet_.NodesInPool(pool_).empty();
  if (is_upgraded || !RoundStillFits()) return Decision::kSkip;
  round_.is_last = IsLastRound();
  if (!WaitForStartingPods()) return Decision::kSend;
  context_.queue.Subscribe(unit_, kRecoveryTopic);
  return Decision::kWait;
}

void SteppedSurge::MonitorOperation() {
  const Step::Round& baseline = state_.round();
  if (round_.is_last) return;
  const Step::Round current = CountOldNodes();
  const int begun_node_count = std::max<int>(
      baseline.old_node_count() - current.old_node_count() +
          std::max(
              {0,
               current.cordoned_node_count() - baseline.cordoned_node_count(),
               current.unready_node_count() - baseline.unready_node_count()}),
      static_cast<int>(fleet_.NodesInPool(pool_).size()) - state_.nodes());
  // If GKE begins a further round, the last cancellation has had no effect.
  if (begun_node_count > 0 || session_.is_resumed || baseline.cancelled() ||
      HasTimedOut(context_, unit_, context_.drain_timeout())) {
    CancelOperation(std::max(begun_node_count - 1, 0) /
                    std::max(baseline.width(), 1));
  }
}

void SteppedSurge::EndRound() {
  if (state_.has_request_time()) unit_.ClearBlockedAttempts();
  const bool has_progress =
      state_.has_request_time() &&
      std::ssize(ListOldNodes()) < state_.round().old_node_count();
  CountRound(has_progress);
  if (has_progress) ResetRebalanceLimit(context_.units.Mutate(unit_));
  if (!state_.has_first_round_start())
    *MutateState().mutable_first_round_start() = unit_.record().start();
}

}  // namespace hostwave::run
