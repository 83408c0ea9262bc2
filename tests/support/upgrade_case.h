#ifndef HOSTWAVE_TESTS_SUPPORT_UPGRADE_CASE_H_
#define HOSTWAVE_TESTS_SUPPORT_UPGRADE_CASE_H_

#include <cstdint>

#include "support/random_fleet.h"

namespace hostwave::test {

// A healthy random fleet, and a request to upgrade at least one pool that runs
// serving pods on several nodes. Two cases in five have no maintenance. No
// planner is consulted, so every version of hostwave gets the same cases.
RandomCase MakeUpgradeCase(uint64_t seed);

}  // namespace hostwave::test

#endif  // HOSTWAVE_TESTS_SUPPORT_UPGRADE_CASE_H_
