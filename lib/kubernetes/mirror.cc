#include "kubernetes/mirror.h"

#include <algorithm>
#include <future>
#include <iterator>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "model/gke_labels.h"

namespace hostwave {
namespace {

void AppendChanges(std::vector<Change> from, std::vector<Change>& to) {
  if (to.empty()) {
    to = std::move(from);
  } else {
    std::ranges::move(from, std::back_inserter(to));
  }
}

Observation MakeDisconnected() { return {.now = absl::Now(), .blind = true}; }

absl::Status ReadDisruptionSettings(KubeApi& api,
                                    std::vector<Change>& objects) {
  const absl::StatusOr<std::string> text = api.http().FetchBody(
      {.path =
           kConfigMaps.GetPath("kube-system", gke_labels::kDisruptionConfigMap),
       .idempotent = Idempotent::kYes});
  if (absl::IsNotFound(text.status())) {
    objects.emplace_back(ClusterFacts{.graceful_termination = false});
    return absl::OkStatus();
  }
  // Only diagnostics use it, and a Fleet can represent it as unknown.
  if (absl::IsPermissionDenied(text.status())) return absl::OkStatus();
  HOSTWAVE_RETURN_IF_ERROR(text.status());
  return DecodeObjects(*text, objects);
}

}  // namespace

absl::StatusOr<std::string> ReadClusterUid(KubeApi& api) {
  HOSTWAVE_ASSIGN_OR_RETURN(const json system,
                            api.Get(kNamespaces.GetPath("", "kube-system")));
  return GetString(system, "metadata", "uid");
}

absl::StatusOr<FleetListing> ListFleet(KubeApi& api) {
  FleetListing list;
  HOSTWAVE_ASSIGN_OR_RETURN(const std::vector<Resource> installed,
                            api.Discover());
  std::stop_source cancellation;
  std::vector<std::pair<Resource, std::future<absl::StatusOr<ListResult>>>>
      futures;
  const absl::Cleanup cancel_pending = [&] { cancellation.request_stop(); };
  for (const Resource& resource : installed) {
    if (!resource.mirrored) continue;
    futures.emplace_back(
        resource, std::async(std::launch::async, &KubeApi::List, &api, resource,
                             absl::string_view(), cancellation.get_token()));
  }
  for (auto& [resource, future] : futures) {
    HOSTWAVE_ASSIGN_OR_RETURN(ListResult result, future.get());
    AppendChanges(std::move(result.objects), list.objects);
    list.resource_versions.emplace_back(resource, result.resource_version);
  }
  HOSTWAVE_ASSIGN_OR_RETURN(const std::string uid, ReadClusterUid(api));
  list.objects.emplace_back(ClusterFacts{.uid = uid});
  HOSTWAVE_RETURN_IF_ERROR(ReadDisruptionSettings(api, list.objects));
  return list;
}

absl::StatusOr<Observation> Mirror::Observe(absl::Time until) {
  if (!initialized_) return Resync();
  if (!is_stale()) return WaitForChanges(until);
  const absl::Time next_attempt = last_attempt_ + backoff_;
  absl::SleepFor(std::min(next_attempt, until) - absl::Now());
  if (next_attempt > until) return MakeDisconnected();

  absl::StatusOr<Observation> resync = Resync();
  std::string warning(resync.status().message());
  if (warning != last_warning_) {
    warn_(resync.ok() ? "reconnected to the cluster"
                      : "waiting for the cluster: " + warning);
    last_warning_ = std::move(warning);
  }
  return resync.ok() ? std::move(resync) : MakeDisconnected();
}

Observation Mirror::WaitForChanges(absl::Time until) {
  const absl::Time start = absl::Now();
  const absl::Duration wait = std::clamp(until - start, {}, absl::Hours(1));
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, absl::ToChronoMicroseconds(wait),
                    [&] { return stale_ || !changes_.empty(); });
  // The machine was suspended, and the watches have not yet detected that their
  // connections are closed.
  stale_ |= absl::Now() > start + wait + absl::Minutes(1);
  if (stale_) return MakeDisconnected();
  return {.now = absl::Now(), .changes = std::exchange(changes_, {})};
}

bool Mirror::is_stale() const {
  const std::lock_guard lock(mutex_);
  return stale_;
}

absl::StatusOr<Observation> Mirror::Resync() {
  watches_.clear();
  const bool reset_backoff = absl::Now() - last_attempt_ > absl::Minutes(1);
  backoff_ = reset_backoff ? absl::Milliseconds(100)
                           : std::min(2 * backoff_, absl::Seconds(30));
  absl::StatusOr<FleetListing> list = ListFleet(api_);
  last_attempt_ = absl::Now();
  HOSTWAVE_RETURN_IF_ERROR(list.status());
  initialized_ = true;
  changes_.clear();
  stale_ = false;
  for (const auto& [resource, version] : list->resource_versions) {
    watches_.emplace_back(std::bind_front(&Mirror::WatchResource, this),
                          resource, version);
  }
  return Observation{
      .now = absl::Now(), .resync = true, .changes = std::move(list->objects)};
}

void Mirror::WatchResource(const std::stop_token& stop,
                           const Resource& resource,
                           std::string resource_version) {
  const auto enqueue = [&](std::vector<Change> changes) {
    const std::lock_guard lock(mutex_);
    AppendChanges(std::move(changes), changes_);
    changed_.notify_one();
  };
  bool resumable = true;
  while (resumable) {
    const absl::Time start = absl::Now();
    const std::string start_version = resource_version;
    const absl::Status status =
        api_.Watch(resource, resource_version, stop, enqueue);
    // A watch that made progress and then ended or was disconnected resumes
    // from `resource_version`.
    const bool made_progress = resource_version != start_version ||
                               absl::Now() - start > absl::Seconds(1);
    resumable = made_progress && (status.ok() || absl::IsUnknown(status));
  }
  const std::lock_guard lock(mutex_);
  stale_ = true;
  changed_.notify_one();
}

}  // namespace hostwave
