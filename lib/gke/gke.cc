#include "hostwave/gke.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "gke/google_cloud.h"
#include "hostwave/run.h"
#include "kubernetes/actions.h"
#include "kubernetes/events.h"
#include "kubernetes/kubeconfig.h"
#include "kubernetes/lease.h"
#include "kubernetes/mirror.h"
#include "kubernetes/preflight.h"

namespace hostwave {

struct GkeExecutor::Impl {
  Impl(const KubeConfig& config, const ClusterOptions& options)
      : warn(options.warn),
        api(config.endpoint),
        mirror(api, warn),
        google({.context = config.gke_name}) {}

  void AddGoogleObjects(Observation& observation) {
    const absl::Status warning = google.Extend(observation);
    if (!warning.ok()) warn(warning.message());
  }

  // Fails if the mirror is stale or the Lease is lost.
  absl::Status CheckPreconditions(const v1::Action& action) {
    if (mirror.is_stale()) {
      return absl::UnavailableError("the cached cluster state is stale");
    }
    if (lease == nullptr) return absl::OkStatus();
    const bool stops_pods =
        action.has_evict() || action.has_delete_pod() || action.has_suspend();
    return stops_pods || IsIrreversible(action) ? lease->Renew()
                                                : lease->Check();
  }

  const std::function<void(absl::string_view)> warn;
  KubeApi api;
  Mirror mirror;
  GoogleCloud google;
  std::unique_ptr<Lease> lease;
  bool warned_of_events = false;
};

absl::StatusOr<Fleet> Snapshot(const ClusterOptions& options) {
  HOSTWAVE_ASSIGN_OR_RETURN(const std::unique_ptr<GkeExecutor> executor,
                            GkeExecutor::Connect(options));
  return executor->Snapshot();
}

absl::StatusOr<std::unique_ptr<GkeExecutor>> GkeExecutor::Connect(
    const ClusterOptions& options) {
  HOSTWAVE_ASSIGN_OR_RETURN(const KubeConfig config, LoadKubeConfig(options));
  return std::unique_ptr<GkeExecutor>(
      new GkeExecutor(std::make_unique<Impl>(config, options)));
}

GkeExecutor::GkeExecutor(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
GkeExecutor::~GkeExecutor() = default;

absl::StatusOr<Fleet> GkeExecutor::Snapshot() {
  Observation observation = {.now = absl::Now(), .resync = true};
  HOSTWAVE_ASSIGN_OR_RETURN(FleetListing list, ListFleet(impl_->api));
  // Node Events only: others are numerous, and may quote commands and output.
  HOSTWAVE_ASSIGN_OR_RETURN(
      ListResult events, impl_->api.List(kEvents, "involvedObject.kind=Node"));
  events.objects.emplace_back(ClusterFacts{
      .captured = absl::FromUnixSeconds(absl::ToUnixSeconds(observation.now))});
  observation.changes = std::move(list.objects);
  impl_->AddGoogleObjects(observation);
  Fleet fleet;
  for (std::vector<Change>* changes : {&observation.changes, &events.objects}) {
    for (Change& change : *changes) {
      HOSTWAVE_RETURN_IF_ERROR(fleet.Apply(std::move(change)));
    }
  }
  return fleet;
}

absl::Status GkeExecutor::Preflight(const v1::Plan& plan, const Fleet& fleet) {
  HOSTWAVE_RETURN_IF_ERROR(CheckCluster(plan, fleet));
  if (!plan.upgrades().empty()) {
    HOSTWAVE_RETURN_IF_ERROR(
        AddContext("the plan upgrades pools, which needs Google's APIs",
                   impl_->google.Connect(plan.cluster())));
  }
  return CheckPermissions(impl_->api, plan);
}

absl::Status GkeExecutor::AcquireLease(absl::string_view run) {
  HOSTWAVE_ASSIGN_OR_RETURN(impl_->lease, Lease::Acquire(impl_->api, run));
  return absl::OkStatus();
}

absl::Status GkeExecutor::ReleaseLease() {
  const std::unique_ptr<Lease> lease = std::move(impl_->lease);
  return lease == nullptr ? absl::OkStatus() : lease->Release();
}

void GkeExecutor::Announce(const v1::RunEvent& event) {
  if (impl_->mirror.is_stale()) return;
  const absl::Status posted = PostEvents(impl_->api, event);
  if (!posted.ok() && !std::exchange(impl_->warned_of_events, true)) {
    impl_->warn(absl::StrCat("cannot post an Event: ", posted.message()));
  }
}

absl::StatusOr<Observation> GkeExecutor::Observe(absl::Time until) {
  if (impl_->lease != nullptr) HOSTWAVE_RETURN_IF_ERROR(impl_->lease->Check());
  HOSTWAVE_ASSIGN_OR_RETURN(
      Observation observation,
      impl_->mirror.Observe(std::min(until, impl_->google.next_poll())));
  impl_->AddGoogleObjects(observation);
  return observation;
}

v1::ActionResult GkeExecutor::Apply(const v1::Action& action) {
  // A disconnected runner must still find and cancel its upgrade operation.
  if (action.has_read_pool() || action.has_cancel_operation()) {
    return impl_->google.Apply(action);
  }
  if (const absl::Status status = impl_->CheckPreconditions(action);
      !status.ok()) {
    return ToActionResult(absl::UnavailableError(status.message()));
  }
  if (GoogleCloud::Handles(action)) {
    for (const std::string& node : action.start_maintenance().nodes()) {
      const absl::Status empty = CheckNodeEmpty(impl_->api, node);
      if (!empty.ok()) return ToActionResult(empty);
    }
    return impl_->google.Apply(action);
  }
  v1::ActionResult result = ApplyKubernetesAction(impl_->api, action);
  // An API server that has just restarted may deny permitted requests, and not
  // yet serve its custom resources. Each of these actions is idempotent.
  if (impl_->mirror.is_stale() && result.outcome() != v1::ActionResult::RETRY) {
    result.set_outcome(v1::ActionResult::UNKNOWN);
  }
  return result;
}

}  // namespace hostwave
