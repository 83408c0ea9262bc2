#include <cstdint>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "support/fault_run.h"

namespace hostwave::test {
namespace {

void ExpectSafeUpgrades(UpgradeMode mode) {
  int crash_count = 0;
  int round_count = 0;
  for (uint64_t seed = 0; seed < 100; ++seed) {
    const FaultRun run = RunUpgradeWithFaults(seed, mode);
    if (mode.node_list_support == NodeListSupport::kIgnored) {
      // GKE then upgrades one node that was not admitted, whatever the run
      // does.
      EXPECT_FALSE(run.runner_broke_rule || run.has_missed_cancel ||
                   run.is_incomplete || run.has_leaked_marks)
          << "seed " << seed;
    } else {
      EXPECT_THAT(run.failures, testing::IsEmpty()) << "seed " << seed;
    }
    // The fallback cannot upgrade a node that holds more than a budget allows.
    if (mode.node_list_support == NodeListSupport::kHonored) {
      EXPECT_FALSE(run.stalled_again) << "seed " << seed;
    }
    crash_count += run.crashes;
    round_count += run.round_count;
  }
  EXPECT_GT(crash_count, 100);
  if (!mode.per_node || mode.node_list_support != NodeListSupport::kHonored) {
    EXPECT_GT(round_count, 100);
  }
}

TEST(UpgradeRuns, AreSafeWithASteppedSurge) { ExpectSafeUpgrades({}); }

TEST(UpgradeRuns, AreSafeWhenTheNodeListIsHonored) {
  ExpectSafeUpgrades({true, NodeListSupport::kHonored});
}

TEST(UpgradeRuns, AreSafeWhenTheNodeListIsRefused) {
  ExpectSafeUpgrades({true, NodeListSupport::kRefused});
}

TEST(UpgradeRuns, CancelAndCompleteWhenTheNodeListIsIgnored) {
  ExpectSafeUpgrades({true, NodeListSupport::kIgnored});
}

}  // namespace
}  // namespace hostwave::test
