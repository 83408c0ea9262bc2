#ifndef HOSTWAVE_LIB_KUBERNETES_ACTIONS_H_
#define HOSTWAVE_LIB_KUBERNETES_ACTIONS_H_

#include <string>

#include "absl/status/status.h"
#include "hostwave/v1/action.pb.h"
#include "kubernetes/kube_api.h"

namespace hostwave {

// Applies a pod, job or node action of action.proto. Each is idempotent.
// UNSUPPORTED for a job kind that cannot be suspended, or is not installed.
v1::ActionResult ApplyKubernetesAction(KubeApi& api, const v1::Action& action);

// The node actions of ApplyKubernetesAction. Each writes a change and its owner
// in one patch. Unavailable means that a later retry may succeed.
absl::Status ApplyNodeAction(KubeApi& api, const v1::Action& action);

// Lists the node's pods on the server, since a watch may not yet show a pod
// that was bound while the node was being cordoned.
absl::Status CheckNodeEmpty(KubeApi& api, const std::string& name);

// The action result for the status of a call to Kubernetes or to Google.
v1::ActionResult ToActionResult(const absl::Status& status);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_KUBERNETES_ACTIONS_H_
