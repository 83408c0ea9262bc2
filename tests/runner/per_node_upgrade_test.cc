// Upgrades that name drained nodes to GKE.

#include <algorithm>
#include <optional>
#include <string>

#include "base/times.h"
#include "fixtures/upgrade_fixture.h"

namespace hostwave::test {
namespace {

using testing::Each;
using testing::HasSubstr;
using v1::Action;
using v1::ActionResult;
using v1::Unit;

class PerNodeUpgrade : public UpgradeTest {
 protected:
  PerNodeUpgrade() { policy_.set_per_node_upgrade(true); }

  int CountNamedNodes(int request) const {
    return GetActions(Action::kUpgradeNodes)
        .at(request)
        .action.upgrade_nodes()
        .nodes_size();
  }
};

TEST_F(PerNodeUpgrade, SharesOneOutageWithTheMaintenance) {
  AddService(6, 2);
  policy_.set_upgrade_to(kTarget);
  Start();
  const v1::RunReport report = RunPlan();
  EXPECT_TRUE(report.ok()) << report.summary();
  EXPECT_EQ(CountActions(Action::kStartMaintenance), 6);
  EXPECT_EQ(CountActions(Action::kCordon), 6);
  EXPECT_EQ(CountActions(Action::kUpgradePool), 0);
  EXPECT_LE(simulator_->now(), FromProto(plan_.end()));
  ExpectUpgraded("serve", 6);
}

TEST_F(PerNodeUpgrade, NamesOneNodeFirstAndThenAllThatAreDrained) {
  StartServing(12, 4);
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountNamedNodes(0), 1);
  EXPECT_EQ(CountNamedNodes(1), 3);
  EXPECT_LE(simulator_->now(), FromProto(plan_.end()));
  ExpectUpgraded("gpu", 12);
}

TEST_F(PerNodeUpgrade, ACanaryWithNoMaintenanceGoesAlone) {
  policy_.set_canary_nodes(1);
  StartServing(6, 3);
  CallBefore(Action::kUpgradeNodes,
             [&] { EXPECT_EQ(CountActions(Action::kCordon), 1); });
  EXPECT_TRUE(RunPlan().ok());
}

TEST_F(PerNodeUpgrade, FallsBackOnceIfTheListIsRefused) {
  simulation_.node_list_support = NodeListSupport::kRefused;
  StartServing(6, 2);
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kUpgradeNodes), 1);
  EXPECT_EQ(CountActions(Action::kCordon), 2);
  ExpectUpgraded("gpu", 6);
}

TEST_F(PerNodeUpgrade, FallsBackIfTheExecutorDoesNotSupportIt) {
  StartServing(4, 1);
  StubOutcome(Action::kUpgradeNodes, ActionResult::UNSUPPORTED);
  EXPECT_TRUE(RunPlan().ok());
  ExpectUpgraded("gpu", 4);
}

TEST_F(PerNodeUpgrade, CancelsAndFallsBackIfGkeTouchesAnotherNode) {
  simulation_.node_list_support = NodeListSupport::kIgnored;
  StartServing(6, 1);
  CallBefore(Action::kUpgradePool, [&] { EXPECT_LE(CountUpgradedNodes(), 2); });
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kUpgradeNodes), 1);
  ExpectUpgraded("gpu", 6);
}

TEST_F(PerNodeUpgrade, CancelsAndDrainsAgainIfANamedNodeIsUncordoned) {
  StartServing(12, 4);
  std::string name;
  intercept_ = [&](const Action& action) {
    if (action.has_upgrade_nodes() &&
        CountActions(Action::kUpgradeNodes) == 2) {
      name = action.upgrade_nodes().nodes(0);
      const ActionResult result = simulator_->Apply(action);
      Edit(name, [](Node& named) { named.cordoned = false; });
      return std::optional(result);
    }
    return std::optional<ActionResult>();
  };
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kCancelOperation), 1);
  EXPECT_EQ(std::ranges::count(GetActions(Action::kCordon), name,
                               [](const AppliedAction& applied) {
                                 return applied.action.cordon().name();
                               }),
            2);
  ExpectUpgraded("gpu", 12);
}

TEST_F(PerNodeUpgrade, AbortKeepsNamedNodesCordonedUntilTheOperationEnds) {
  StartServing(12, 4);
  RunUntil(Action::kUpgradeNodes);
  EXPECT_THAT(GetOutcomes(AbortRun()), Each(Unit::ABORTED));
  ExpectSettingsRestored("gpu");
  ExpectClean();
}

TEST_F(PerNodeUpgrade, UnitsThatWaitForAFailedOwnerFailToo) {
  StartServing(4, 2);
  StubOutcome(Action::kSetSurge, ActionResult::REFUSED);
  EXPECT_THAT(RunPlan().summary(), HasSubstr("set surge"));
  intercept_ = nullptr;
  EXPECT_TRUE(RunPlan().ok());
  ExpectUpgraded("gpu", 4);
}

}  // namespace
}  // namespace hostwave::test
