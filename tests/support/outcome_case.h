#ifndef HOSTWAVE_TESTS_SUPPORT_OUTCOME_CASE_H_
#define HOSTWAVE_TESTS_SUPPORT_OUTCOME_CASE_H_

#include <cstdint>

#include "hostwave/v1/run.pb.h"
#include "support/random_fleet.h"

namespace hostwave::test {

// A random fleet and request with every feature but upgrades. In a third of
// them, someone else has also cordoned about one node in seven.
RandomCase MakeOutcomeCase(uint64_t seed);

// Whether any workload of the report fell below its floor.
bool IsBelowFloor(const v1::RunReport& report);

}  // namespace hostwave::test

#endif  // HOSTWAVE_TESTS_SUPPORT_OUTCOME_CASE_H_
