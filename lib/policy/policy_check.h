#ifndef HOSTWAVE_LIB_POLICY_POLICY_CHECK_H_
#define HOSTWAVE_LIB_POLICY_POLICY_CHECK_H_

#include "absl/status/status.h"
#include "hostwave/fleet.h"
#include "policy/rules.h"

namespace hostwave {

// Fails if a node, pool, label or selector in the policy matches nothing in
// `fleet`: it is probably a typo, which would silently disable a limit.
absl::Status CheckPolicyAgainstFleet(const Fleet& fleet, const Rules& rules);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_POLICY_POLICY_CHECK_H_
