#ifndef HOSTWAVE_LIB_KUBERNETES_EVENTS_H_
#define HOSTWAVE_LIB_KUBERNETES_EVENTS_H_

#include "absl/status/status.h"
#include "hostwave/v1/run.pb.h"
#include "kubernetes/kube_api.h"

namespace hostwave {

// Posts the Kubernetes Events for `event`, if any, on its nodes or its job.
absl::Status PostEvents(KubeApi& api, const v1::RunEvent& event);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_KUBERNETES_EVENTS_H_
