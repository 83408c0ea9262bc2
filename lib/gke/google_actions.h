#ifndef HOSTWAVE_LIB_GKE_GOOGLE_ACTIONS_H_
#define HOSTWAVE_LIB_GKE_GOOGLE_ACTIONS_H_

#include <string>

#include "absl/status/statusor.h"
#include "gke/google_api.h"
#include "hostwave/v1/action.pb.h"
#include "kubernetes/actions.h"

namespace hostwave {

// Applies an action for which GoogleCloud::Handles is true, with GoogleApi's
// error codes. Stateless: it first reads what an earlier attempt may have done.
absl::StatusOr<v1::ActionResult> ApplyGoogleAction(const v1::Action& action,
                                                   const GkeContext& gke);

// As ApplyGoogleAction, for an action on a node pool; otherwise Unimplemented.
absl::StatusOr<v1::ActionResult> ApplyPoolAction(const v1::Action& action,
                                                 const GkeContext& gke);

inline v1::ActionResult MakeDone() { return ToActionResult(absl::OkStatus()); }
v1::ActionResult MakeAccepted(const std::string& operation);

// ACCEPTED, with the name of the operation in `reply` prefixed by `scope`.
absl::StatusOr<v1::ActionResult> ParseWriteReply(
    const absl::StatusOr<std::string>& reply, absl::string_view scope = "");

// `name` is a GKE operation's name, or a Compute Engine operation's path.
// NotFound once Google no longer retains the operation.
absl::StatusOr<v1::Operation> ReadOperation(const std::string& name,
                                            const GkeContext& gke);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_GKE_GOOGLE_ACTIONS_H_
