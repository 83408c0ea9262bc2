#ifndef HOSTWAVE_LIB_KUBERNETES_PREFLIGHT_H_
#define HOSTWAVE_LIB_KUBERNETES_PREFLIGHT_H_

#include "absl/status/status.h"
#include "hostwave/fleet.h"
#include "hostwave/v1/plan.pb.h"
#include "kubernetes/kube_api.h"

namespace hostwave {

// Fails unless `fleet` is the cluster of `plan`, and is not Autopilot.
absl::Status CheckCluster(const v1::Plan& plan, const Fleet& fleet);

// The error lists each permission that `plan` needs and the client lacks.
absl::Status CheckPermissions(KubeApi& api, const v1::Plan& plan);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_KUBERNETES_PREFLIGHT_H_
