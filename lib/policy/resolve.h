#ifndef HOSTWAVE_LIB_POLICY_RESOLVE_H_
#define HOSTWAVE_LIB_POLICY_RESOLVE_H_

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "hostwave/fleet.h"
#include "hostwave/v1/policy.pb.h"
#include "policy/calendar.h"

namespace hostwave {

// A request with its defaults filled in and its times made absolute.
struct ResolvedRequest {
  v1::PlanRequest request;
  absl::Time now;
  Calendar calendar;
  NodeSet selected;
};

// Fails if the request names a node, pool or label that `fleet` lacks.
absl::StatusOr<ResolvedRequest> ResolveRequest(const Fleet& fleet,
                                               v1::PlanRequest request);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_POLICY_RESOLVE_H_
