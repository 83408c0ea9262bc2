#ifndef HOSTWAVE_LIB_KUBERNETES_MIRROR_H_
#define HOSTWAVE_LIB_KUBERNETES_MIRROR_H_

#include <condition_variable>
#include <functional>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "hostwave/executor.h"
#include "kubernetes/kube_api.h"

namespace hostwave {

// All Kubernetes objects of a Fleet, and the versions to start watches from.
struct FleetListing {
  std::vector<Change> objects;
  std::vector<std::pair<Resource, std::string>> resource_versions;
};

absl::StatusOr<FleetListing> ListFleet(KubeApi& api);

// The UID of the namespace kube-system, which identifies the cluster.
absl::StatusOr<std::string> ReadClusterUid(KubeApi& api);

// Tracks a cluster with one watch per resource. When any watch cannot resume,
// it lists all resources again, so that a caller never sees stale objects among
// current ones. Not thread-safe.
class Mirror {
 public:
  Mirror(KubeApi& api, std::function<void(absl::string_view)> warn)
      : api_(api), warn_(std::move(warn)) {}

  // As Executor::Observe. Only a failure of the first list is an error.
  absl::StatusOr<Observation> Observe(absl::Time until);

  // Whether a watch has failed since the last resync.
  bool is_stale() const;

 private:
  Observation WaitForChanges(absl::Time until);
  absl::StatusOr<Observation> Resync();
  void WatchResource(const std::stop_token& stop, const Resource& resource,
                     std::string resource_version);

  KubeApi& api_;
  const std::function<void(absl::string_view)> warn_;
  bool initialized_ = false;
  absl::Time last_attempt_ = absl::InfinitePast();
  absl::Duration backoff_;
  std::string last_warning_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Change> changes_;
  bool stale_ = false;

  std::vector<std::jthread> watches_;  // Last, to be joined first.
};

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_KUBERNETES_MIRROR_H_
