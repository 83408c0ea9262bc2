#include "runner/workflows/recreation.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/version.h"
#include "runner/records.h"
#include "runner/unit_queries.h"
#include "workload/host_state.h"

namespace hostwave::run {

void Recreation::Reconcile() {
  switch (state_.step()) {
    case Step::READ:
      return ReadDefinition();
    case Step::MAINTAIN_UNUSED_HOSTS:
      return MaintainUnusedHosts(Step::CREATE_TRIAL);
    case Step::CREATE_TRIAL:
      return CreateTrial();
    case Step::DELETE_TRIAL:
      return DeleteTrial();
    case Step::DELETE:
      return DeletePool();
    case Step::CREATE:
      return CreatePool();
    case Step::CONFIRM:
      return ConfirmCreation();
    default:
      return;
  }
}

void Recreation::ReadDefinition() {
  if (context_.run.is_aborting || !NeedsUpgrade(fleet_, unit_, state_))
    return EnterStep(Step::DONE);
  if (!EnsureDrained(fleet_.NodesInPool(pool_)) || !SavePool()) return;
  if (state_.definition().empty())
    return Halt(FailStep(absl::NotFoundError("it has no definition")));
  EnterFirstChange(Step::CREATE_TRIAL);
}

void Recreation::FillTrial(v1::TrialPool& trial) const {
  trial.set_name(absl::StrCat("hostwave-trial-",
                              ComputeFingerprint({context_.run.name, pool_})));
  trial.set_pool(pool_);
  trial.set_definition(state_.definition());
  trial.set_version(upgrade_.to_version());
}

void Recreation::CreateTrial() {
  if (context_.run.is_aborting && state_.operation().empty())
    return EnterStep(Step::DELETE_TRIAL);
  const Result result = RunOperation([&](v1::Action& action) {
    FillTrial(*action.mutable_create_trial_pool());
  });
  if (!result) return;
  if (!result->ok()) DeferFailure(*result);
  EnterStep(Step::DELETE_TRIAL);
}

void Recreation::DeleteTrial() {
  const Result result = RunOperation([&](v1::Action& action) {
    FillTrial(*action.mutable_delete_trial_pool());
  });
  if (!result) return;
  if (!result->ok() && !absl::IsUnimplemented(*result)) return Halt(*result);
  if (context_.run.is_aborting) return EnterStep(Step::DONE);
  if (!state_.has_failure()) return EnterStep(Step::DELETE);
  v1::Upgrade& upgrade = *MutateState().mutable_upgrade();
  upgrade.set_method(v1::Upgrade::SURGE);
  upgrade.set_max_unavailable(
      std::clamp(state_.nodes_per_zone(), 1, context_.policy().surge_limit()));
  upgrade.set_why(absl::StrCat(state_.failure().message(),
                               "; a surge upgrades the pool instead"));
  context_.events.Emit(unit_, v1::RunEvent::NOTE, upgrade.why());
  MutateState().clear_failure();
  EnterStep(Step::READ);
}

// A run can be resumed long after its trial, and GKE would refuse a withdrawn
// version only at the create.
absl::Status Recreation::CheckVersionIsOffered() {
  const Cluster* cluster = fleet_.cluster();
  if (cluster == nullptr || cluster->valid_node_versions.empty() ||
      std::ranges::any_of(cluster->valid_node_versions,
                          [&](const auto& offered) {
                            return HasVersion(offered, upgrade_.to_version());
                          })) {
    return absl::OkStatus();
  }
  return FailStep(absl::NotFoundError(
      absl::StrCat("GKE no longer offers version ", upgrade_.to_version(),
                   "; abort, and plan again")));
}

void Recreation::DeletePool() {
  Result result = absl::OkStatus();
  if (state_.operation().empty()) {
    if (context_.run.is_aborting || state_.has_failure())
      return CheckDeletion();
    // Deleting a pool ignores PDBs.
    if (!EnsureDrained(fleet_.NodesInPool(pool_))) return;
    result = CheckVersionIsOffered();
  }
  if (result->ok()) {
    result = RunOperation([&](v1::Action& action) {
      action.mutable_delete_pool()->set_pool(pool_);
      action.mutable_delete_pool()->set_definition(state_.definition());
    });
  }
  if (!result) return;
  if (result->ok()) return EnterStep(Step::CREATE);
  DeferFailure(*result);
  Halt(*result);
}

// After a failed delete, and in an abort. An earlier try may have succeeded
// with its response lost, and the nodes would not show that for minutes, so the
// saved definition is given up only once the pool is seen to exist.
void Recreation::CheckDeletion() {
  const v1::ActionResult* result = ReadPool(MakeAttemptKey(
      unit_,
      MakeKey(context_.run.is_aborting ? "read-to-abort" : "read-to-resume")));
  if (result == nullptr) return;
  const auto nodes = fleet_.NodesInPool(pool_);
  if (IsSuccess(*result)) {
    session_.is_abandoned = context_.run.is_aborting;
    if (context_.run.is_aborting) return;
    MutateState().clear_failure();
    // Only a pool that still has all its nodes may be saved again.
    EnterStep(std::ssize(nodes) >= state_.nodes() ? Step::READ : Step::DELETE);
  } else if (nodes.empty()) {
    MutateState().clear_failure();
    EnterStep(Step::CREATE);
  } else if (HasTimedOut(context_, unit_, kNodeRemovalDelay)) {
    Halt(FailStep(absl::NotFoundError(result->message())));
  } else {
    context_.queue.Subscribe(unit_, PoolTopic(pool_));
  }
}

void Recreation::CreatePool() {
  const Result result = RunOperation([&](v1::Action& action) {
    v1::CreatePool& create = *action.mutable_create_pool();
    create.set_pool(pool_);
    create.set_definition(state_.definition());
    create.set_version(upgrade_.to_version());
    create.set_nodes_per_zone(state_.nodes_per_zone());
  });
  if (result) result->ok() ? EnterStep(Step::CONFIRM) : Halt(*result);
}

void Recreation::ConfirmCreation() {
  const Result result = ConfirmPool(/*allow_old_nodes=*/false);
  if (!result) return;
  if (result->ok()) return EnterStep(Step::DONE);
  MutateState().set_step(Step::CREATE);
  Halt(*result);
}

}  // namespace hostwave::run
