#include "runner/workflows/surge.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "disruption/node_rules.h"
#include "runner/records.h"
#include "runner/unit_queries.h"

namespace hostwave::run {
namespace {

// GKE has no request ids, so an operation is ours if it started this close to
// our request. It covers the clocks' skew and the request's retries.
constexpr absl::Duration kRequestTolerance = absl::Minutes(5);

constexpr int kMaxEmptyRounds = 3;

}  // namespace

void Surge::Reconcile() {
  if (context_.cluster.is_disconnected()) {
    // A disconnected runner cannot see GKE begin another round.
    if (AllowsOldNodes() && state_.step() == Step::UPGRADE &&
        ResolveUnknownRequest()) {
      CancelOperation();
    }
    return;
  }
  switch (state_.step()) {
    case Step::READ:
      if (BeginRound() && SavePool()) EnterFirstChange(Step::SET_SURGE);
      return;
    case Step::MAINTAIN_UNUSED_HOSTS:
      return MaintainUnusedHosts(Step::SET_SURGE);
    case Step::SET_SURGE:
      return SetSurge();
    case Step::UPGRADE:
      return RunUpgrade();
    case Step::CONFIRM:
      return ConfirmUpgrade();
    case Step::RESTORE:
      return RestoreSettings();
    default:
      return;
  }
}

std::vector<NodeId> Surge::ListOldNodes() const {
  std::vector<NodeId> nodes =
      FilterOldNodes(fleet_, fleet_.NodesInPool(pool_), upgrade_);
  std::erase_if(nodes, [&](NodeId id) {
    return std::ranges::binary_search(state_.round().nodes(),
                                      fleet_.node(id).name);
  });
  return nodes;
}

v1::UpgradeProgress::Round Surge::CountOldNodes() const {
  Step::Round counts;
  for (const NodeId id : ListOldNodes()) {
    const Node& node = fleet_.node(id);
    counts.set_old_node_count(counts.old_node_count() + 1);
    if (node.held_by == context_.run.name) continue;
    if (node.cordoned)
      counts.set_cordoned_node_count(counts.cordoned_node_count() + 1);
    if (!node.ready)
      counts.set_unready_node_count(counts.unready_node_count() + 1);
  }
  return counts;
}

bool Surge::BeginRound() {
  if (context_.run.is_aborting || !NeedsUpgrade(fleet_, unit_, state_)) {
    EnterStep(Step::DONE);
    return false;
  }
  Step& state = MutateState(Persist::kWithNextWrite);
  state.mutable_round()->set_width(GetSurgeWidth(upgrade_));
  // A surge as wide as the pool ignores PDBs.
  return EnsureDrained(ListOldNodes());
}

PoolSteps::Result Surge::SetSettings(const v1::SurgeSettings& settings) {
  if (upgrade_.keeps_settings()) return absl::OkStatus();
  return RunOperation([&](v1::Action& action) {
    action.mutable_set_surge()->set_pool(pool_);
    *action.mutable_set_surge()->mutable_settings() = settings;
  });
}

void Surge::SetSurge() {
  if (context_.run.is_aborting && state_.operation().empty())
    return EnterStep(Step::RESTORE);
  v1::SurgeSettings settings;
  const int width = state_.round().width();
  settings.set_max_surge(std::min(upgrade_.max_surge(), width));
  settings.set_max_unavailable(width - settings.max_surge());
  const Result result = SetSettings(settings);
  if (!result) return;
  if (!result->ok()) DeferFailure(*result);
  session_.has_unknown_request = false;
  EnterStep(result->ok() ? Step::UPGRADE : Step::RESTORE);
}

// Handles the response to the last request. After a restart or a lost response
// its operation may be running, which the nodes cannot show, so the pool is
// read. Returns true once the operation is known, or none is running.
bool Surge::ResolveUnknownRequest() {
  if (!state_.operation().empty() || !state_.has_request_time()) return true;
  const PendingAction& request =
      context_.actions.GetAction(unit_, MakeStepKey());
  if (request.has_final_result()) {
    if (request.result.operation().empty()) return true;
    MutateState().set_operation(request.result.operation());
    context_.operations.Track(state_.operation());
    return true;
  }
  session_.has_unknown_request |=
      request.result.outcome() == v1::ActionResult::UNKNOWN;
  if (!session_.has_unknown_request) {
    MutateState().clear_request_time();
    return true;
  }
  const std::string key = MakeKey(absl::StrCat("look/", request.try_count));
  const v1::ActionResult& found = context_.actions.GetAction(unit_, key).result;
  if (found.operation().empty() ||
      (found.has_operation_start() &&
       absl::AbsDuration(FromProto(found.operation_start()) -
                         FromProto(state_.request_time())) >
           kRequestTolerance)) {
    return ReadPool(key) != nullptr;
  }
  MutateState().set_operation(found.operation());
  context_.actions.Discard(unit_, key);
  return true;
}

Surge::Decision Surge::CheckRequest() {
  return EnsureDrained(ListOldNodes()) ? Decision::kSend : Decision::kWait;
}

// Whether the request may be sent now.
bool Surge::PrepareRequest() {
  const Decision decision =
      context_.run.is_aborting ? Decision::kSkip : CheckRequest();
  if (decision == Decision::kSkip)
    EnterStep(state_.has_request_time() ? Step::CONFIRM : Step::RESTORE);
  if (decision != Decision::kSend ||
      !context_.actions.IsDue(unit_, MakeStepKey())) {
    return false;
  }
  *MutateState().mutable_request_time() = ToProto(context_.now());
  const Step::Round counts = CountOldNodes();
  Step::Round& round = *MutateState().mutable_round();
  round.set_old_node_count(counts.old_node_count());
  round.set_cordoned_node_count(counts.cordoned_node_count());
  round.set_unready_node_count(counts.unready_node_count());
  round.clear_cancelled();
  session_.is_resumed = false;
  return true;
}

void Surge::FillRequest(v1::Action& action) const {
  action.mutable_upgrade_pool()->set_pool(pool_);
  action.mutable_upgrade_pool()->set_version(upgrade_.to_version());
}

void Surge::RunUpgrade() {
  if (!ResolveUnknownRequest()) return;
  if (state_.operation().empty() &&
      !context_.actions.GetAction(unit_, MakeStepKey()).has_final_result() &&
      !PrepareRequest()) {
    return;
  }
  const auto* operation = context_.operations.Find(state_.operation());
  if (!state_.operation().empty() &&
      (operation == nullptr || operation->state() == v1::Operation::RUNNING)) {
    context_.queue.Subscribe(unit_, PoolTopic(pool_));
    context_.run.is_aborting ? void(CancelOperation()) : MonitorOperation();
  }
  const Result result =
      RunOperation([&](v1::Action& action) { FillRequest(action); });
  if (!result) return;
  // A cancelled operation reports an error, whatever it has done.
  session_.last_operation_status = *result;
  EndOperation(state_.round().cancelled() ? absl::OkStatus() : *result);
}

// GKE would evict the pods that are bound to a node that someone has
// uncordoned.
void Surge::MonitorOperation() {
  if (state_.round().cancelled() || !AreDrained(ListOldNodes()))
    CancelOperation();
}

bool Surge::CancelOperation(int sequence_number) {
  if (state_.operation().empty()) return false;
  if (!state_.round().cancelled())
    MutateState().mutable_round()->set_cancelled(true);
  const std::string key = MakeKey(
      absl::StrCat("cancel/", state_.operation(), "/", sequence_number));
  // Nothing else stops GKE, so even a refusal is retried.
  context_.actions.RetryIfRefused(unit_, key);
  const v1::ActionResult* result =
      context_.actions.Send(unit_, key, [&](v1::Action& action) {
        action.mutable_cancel_operation()->set_name(state_.operation());
      });
  return result != nullptr && IsSuccess(*result);
}

void Surge::EndOperation(const absl::Status& status) {
  if (!status.ok()) DeferFailure(status);
  EnterStep(status.ok() ? Step::CONFIRM : Step::RESTORE);
}

void Surge::ConfirmUpgrade() {
  // The Node object of a replaced VM would count as an old node.
  if (CountOldNodes().cordoned_node_count() >
          state_.round().cordoned_node_count() &&
      !HasTimedOut(context_, unit_, kNodeRemovalDelay)) {
    return context_.queue.Subscribe(unit_, PoolTopic(pool_));
  }
  const Result result =
      ConfirmPool(AllowsOldNodes() || state_.round().cancelled());
  if (!result) return;
  if (!result->ok()) DeferFailure(*result);
  EnterStep(Step::RESTORE);
}

void Surge::CountRound(bool has_progress) {
  if (has_progress) {
    MutateState().set_round_count(state_.round_count() + 1);
    MutateState().clear_empty_round_count();
    return;
  }
  if (!state_.has_request_time() || session_.is_resumed) return;
  MutateState().set_empty_round_count(state_.empty_round_count() + 1);
  if (state_.empty_round_count() < kMaxEmptyRounds || state_.has_failure())
    return;
  MutateState().clear_empty_round_count();
  const absl::string_view error = session_.last_operation_status.message();
  DeferFailure(absl::AbortedError(absl::StrCat(
      "pool ", pool_, ": ", FormatCount(kMaxEmptyRounds, "operation"),
      " in a row upgraded no node",
      error.empty() ? "" : "; the last: ", error)));
}

void Surge::RestoreSettings() {
  const Result result = SetSettings(state_.original());
  if (!result) return;
  if (!result->ok()) {
    Halt(absl::AbortedError(absl::StrCat(state_.failure().message(),
                                         state_.has_failure() ? "; " : "",
                                         result->message())));
    return MutateState().clear_failure();
  }
  EndRound();
  // A pool with no nodes shows its version only minutes later.
  const bool is_done = fleet_.NodesInPool(pool_).empty() &&
                       state_.has_request_time() && !state_.has_failure();
  if (state_.has_failure() && !context_.run.is_aborting)
    Halt(absl::AbortedError(state_.failure().message()));
  MutateState().clear_failure();
  MutateState().clear_request_time();
  MutateState().clear_round();
  MutateState().set_attempt(state_.attempt() + 1);
  EnterStep(is_done ? Step::DONE : Step::READ);
}

}  // namespace hostwave::run
