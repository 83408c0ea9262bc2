#ifndef HOSTWAVE_TESTS_SUPPORT_RANDOM_REQUEST_H_
#define HOSTWAVE_TESTS_SUPPORT_RANDOM_REQUEST_H_

#include "absl/time/time.h"
#include "hostwave/fleet.h"
#include "hostwave/v1/policy.pb.h"
#include "support/random.h"
#include "support/random_fleet.h"

namespace hostwave::test {

// The version of a random fleet's control plane; its nodes are a minor behind.
inline constexpr char kRandomUpgradeTarget[] = "1.34.1-gke.200";

// A request for a fleet of MakeRandomCase, whose labels it names.
v1::PlanRequest MakeRandomRequest(const Fleet& fleet, absl::Time now,
                                  const RandomOptions& options, Random& rng);

}  // namespace hostwave::test

#endif  // HOSTWAVE_TESTS_SUPPORT_RANDOM_REQUEST_H_
