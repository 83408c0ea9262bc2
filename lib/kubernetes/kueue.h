#ifndef HOSTWAVE_LIB_KUBERNETES_KUEUE_H_
#define HOSTWAVE_LIB_KUBERNETES_KUEUE_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "hostwave/v1/action.pb.h"
#include "kubernetes/kube_api.h"

// Stops and restarts a job through the Workloads by which Kueue admits it.
// `installed` is the result of KubeApi::Discover.

namespace hostwave {

// The paths of the Workloads of `job` or, if it has none, of its nearest owner
// that has any. The search ends at an owner that the client may not read.
absl::StatusOr<std::vector<std::string>> FindKueueWorkloads(
    KubeApi& api, absl::Span<const Resource> installed, const json& job);

// Returns whether `run` now holds any of `paths` for `job`. A Workload that
// another client deactivated is left unchanged.
absl::StatusOr<bool> DeactivateWorkloads(KubeApi& api,
                                         absl::Span<const std::string> paths,
                                         const v1::WorkloadRef& job,
                                         const std::string& run);

// The paths of the Workloads in `ns` that DeactivateWorkloads has marked. They
// are found without their jobs, which a suspended wrapper may have deleted.
absl::StatusOr<std::vector<std::string>> FindHeldWorkloads(
    KubeApi& api, absl::Span<const Resource> installed, const std::string& ns);

// Ends the hold of `run` for `job`. A Workload that several jobs share is
// activated with the last of them.
absl::Status ReleaseWorkloads(KubeApi& api, absl::Span<const std::string> paths,
                              const v1::WorkloadRef& job,
                              const std::string& run);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_KUBERNETES_KUEUE_H_
