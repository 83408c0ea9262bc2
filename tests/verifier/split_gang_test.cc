#include <gtest/gtest.h>

#include "hostwave/plan.h"
#include "support/fault_run.h"

namespace hostwave::test {
namespace {

// In this case, gangs connect two pending nodes to two nodes that need only an
// upgrade. A budget allows the two pending nodes at once, but not all four.
TEST(SplitGangTest, CountsUpgradeOnlyNodesInTheDemandOfAComponent) {
  const RandomCase input = MakeUpgradeCase(295, {.per_node = true});
  const v1::Plan plan = MakePlan(input.fleet, input.request).value();
  const v1::Verification result = Verify(input.fleet, plan).value();
  EXPECT_TRUE(result.sound()) << result.summary();
}

}  // namespace
}  // namespace hostwave::test
