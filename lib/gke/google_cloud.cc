#include "gke/google_cloud.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/time/clock.h"
#include "base/status.h"
#include "gke/google_actions.h"
#include "kubernetes/actions.h"

namespace hostwave {
namespace {

constexpr absl::Duration kRefreshPeriod = absl::Minutes(2);
// However large the fleet, a run spends at most a tenth of its time refreshing.
constexpr int kIdleToRefreshRatio = 9;
// A refresh blocks the caller, which must see an upgrade's first node change in
// time to cancel it. An uncancelled upgrade postpones a refresh by this much.
constexpr absl::Duration kRefreshDelay = absl::Minutes(5);

// An operation is polled after a fifth of its age, within these bounds.
constexpr absl::Duration kMinPollInterval = absl::Milliseconds(100);
constexpr absl::Duration kMaxPollInterval = absl::Seconds(30);

}  // namespace

GoogleCloud::GoogleCloud(const Options& options)
    : cluster_(GkeClusterName::FromContext(options.context)),
      is_gke_(!cluster_.name.empty()) {}

absl::Status GoogleCloud::Extend(Observation& observation) {
  HOSTWAVE_RETURN_IF_ERROR(TrackNodes(observation));
  if (!is_gke_ || (!observation.resync && absl::Now() < next_poll())) {
    return absl::OkStatus();
  }
  absl::Status warning = PollOperations(observation.operations);
  if (observation.resync) {
    std::vector<Change> superseded;
    warning.Update(Refresh(superseded));
    objects_.AppendAll(observation.changes);
  } else if (absl::Now() >= GetRefreshTime()) {
    warning.Update(Refresh(observation.changes));
  }
  return std::exchange(last_warning_, warning) == warning ? absl::OkStatus()
                                                          : warning;
}

absl::Time GoogleCloud::next_poll() const {
  absl::Time next = is_gke_ ? GetRefreshTime() : absl::InfiniteFuture();
  for (const auto& [name, polled] : operations_) {
    next = std::min(next, polled.next_poll);
  }
  return next;
}

absl::Status GoogleCloud::Connect(const v1::ClusterIdentity& planned) {
  if (cluster_.name.empty() && !planned.name().empty()) {
    cluster_ = {planned.project(), planned.location(), planned.name()};
    is_gke_ = true;
  }
  if (api_) return absl::OkStatus();
  if (!is_gke_)
    return Invalid("neither the context nor a node identifies a GKE cluster");
  HOSTWAVE_ASSIGN_OR_RETURN(GoogleApi api, GoogleApi::Create());
  HOSTWAVE_ASSIGN_OR_RETURN(cluster_, IdentifyCluster(cluster_, nodes_, api));
  api_ = std::move(api);
  return absl::OkStatus();
}

v1::ActionResult GoogleCloud::Apply(const v1::Action& action) {
  if (const absl::Status status = Connect(); !status.ok()) {
    return ToActionResult(absl::IsUnavailable(status)
                              ? status
                              : absl::UnimplementedError(status.message()));
  }
  const auto applied = ApplyGoogleAction(action, context());
  if (!applied.ok()) return ToActionResult(applied.status());
  const v1::ActionResult& result = *applied;
  if (result.outcome() == v1::ActionResult::ACCEPTED) {
    const absl::Time now = absl::Now();
    operations_[result.operation()] = {
        .start = now,
        .next_poll = now + kMinPollInterval,
        .delays_refresh =
            action.has_upgrade_pool() || action.has_upgrade_nodes()};
  } else if (result.outcome() == v1::ActionResult::DONE) {
    const auto cancelled = operations_.find(action.cancel_operation().name());
    if (cancelled != operations_.end())
      cancelled->second.delays_refresh = false;
    next_refresh_ = earliest_refresh_;
  }
  return result;
}

absl::Time GoogleCloud::GetRefreshTime() const {
  const bool delayed = std::ranges::any_of(operations_ | std::views::values,
                                           &PolledOperation::delays_refresh);
  return delayed ? next_refresh_ + kRefreshDelay : next_refresh_;
}

absl::Status GoogleCloud::TrackNodes(const Observation& observation) {
  if (observation.resync) nodes_ = Fleet();
  for (const Change& change : observation.changes) {
    const auto* removal = std::get_if<Removal>(&change);
    if (removal != nullptr && removal->kind == "Node") {
      HOSTWAVE_RETURN_IF_ERROR(nodes_.Apply(change));
    } else if (const auto* added = std::get_if<Node>(&change)) {
      HOSTWAVE_RETURN_IF_ERROR(nodes_.Apply(change));
      const Node& node = nodes_.node(*nodes_.FindNode(added->name));
      is_gke_ = is_gke_ || (node.provider_id.starts_with("gce://") &&
                            !node.hardware.pool.empty());
    }
  }
  return absl::OkStatus();
}

absl::Status GoogleCloud::Refresh(std::vector<Change>& changes) {
  const absl::Time start = absl::Now();
  absl::Status status =
      AddContext("continuing without Google's APIs", Connect());
  if (status.ok()) status = objects_.Refresh(context(), changes);
  const absl::Time end = absl::Now();
  earliest_refresh_ = end + (end - start) * kIdleToRefreshRatio;
  next_refresh_ = std::max(end + kRefreshPeriod, earliest_refresh_);
  return status;
}

absl::Status GoogleCloud::PollOperations(std::vector<v1::Operation>& changed) {
  absl::Status warning;
  for (auto it = operations_.begin(); it != operations_.end();) {
    auto& [name, polled] = *it++;
    if (absl::Now() < polled.next_poll) continue;
    const absl::StatusOr<v1::Operation> operation =
        ReadOperation(name, context());
    const absl::Time now = absl::Now();
    polled.next_poll = now + std::clamp((now - polled.start) / 5,
                                        kMinPollInterval, kMaxPollInterval);
    warning.Update(operation.status());
    if (!operation.ok()) continue;
    const bool ended = operation->state() != v1::Operation::RUNNING;
    if (!std::exchange(polled.reported, true) || ended) {
      changed.push_back(*operation);
    }
    if (ended) {
      operations_.erase(operation->name());
      next_refresh_ = earliest_refresh_;
    }
  }
  return warning;
}

bool GoogleCloud::Handles(const v1::Action& action) {
  switch (action.kind_case()) {
    case v1::Action::kStartMaintenance:
      return !action.start_maintenance().sub_block().empty();
    case v1::Action::kReadPool:
    case v1::Action::kSetSurge:
    case v1::Action::kUpgradePool:
    case v1::Action::kDeletePool:
    case v1::Action::kCreatePool:
    case v1::Action::kMaintainUnusedHosts:
    case v1::Action::kFollowOperation:
    case v1::Action::kCancelOperation:
    case v1::Action::kUpgradeNodes:
    case v1::Action::kCreateTrialPool:
    case v1::Action::kDeleteTrialPool:
      return true;
    default:
      return false;
  }
}

}  // namespace hostwave
