#include "policy/resolve.h"

#include <utility>

#include "absl/strings/match.h"
#include "base/status.h"
#include "base/times.h"
#include "hostwave/select.h"
#include "policy/policy_check.h"
#include "policy/rules.h"

namespace hostwave {

absl::StatusOr<ResolvedRequest> ResolveRequest(const Fleet& fleet,
                                               v1::PlanRequest request) {
  if (!request.has_now()) return Invalid("the request lacks `now`");
  const absl::Time now = absl::FromUnixSeconds(request.now().seconds());
  *request.mutable_now() = ToProto(now);
  if (request.selection().ByteSizeLong() == 0) {
    request.mutable_selection()->set_accelerators(true);
  }
  HOSTWAVE_ASSIGN_OR_RETURN(NodeSet selected,
                            Select(fleet, request.selection(), now));

  v1::Policy& policy = *request.mutable_policy();
  HOSTWAVE_ASSIGN_OR_RETURN(const Rules rules, Rules::Compile(policy));
  policy = rules.policy();
  HOSTWAVE_RETURN_IF_ERROR(CheckPolicyAgainstFleet(fleet, rules));
  HOSTWAVE_ASSIGN_OR_RETURN(const Calendar unrounded,
                            Calendar::Compile(policy, now));
  policy.set_start(FormatTimestamp(unrounded.start()));
  if (!policy.deadline().empty())
    policy.set_deadline(FormatTimestamp(unrounded.deadline()));
  if (absl::StartsWith(policy.upgrade_to(), "v"))
    policy.mutable_upgrade_to()->erase(0, 1);
  HOSTWAVE_ASSIGN_OR_RETURN(Calendar calendar, Calendar::Compile(policy, now));
  return ResolvedRequest{std::move(request), now, std::move(calendar),
                         std::move(selected)};
}

}  // namespace hostwave
