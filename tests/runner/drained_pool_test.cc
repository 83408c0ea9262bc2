// Upgrades of fully drained pools: by one surge, and by re-creation.

#include <optional>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "fixtures/upgrade_fixture.h"

namespace hostwave::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using v1::Action;
using v1::ActionResult;
using v1::Unit;

TEST_F(UpgradeTest, ATrainingPoolStopsOnceForMaintenanceAndUpgrade) {
  StartPool(4);
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kSuspend), 1);
  EXPECT_GT(GetActions(Action::kResume).at(0).time,
            GetActions(Action::kUpgradePool).at(0).time);
  ExpectUpgraded("gpu", 4);
}

TEST_F(UpgradeTest, APoolUpgradeExcludesHardwareUnitMembersInOtherPools) {
  const auto add_chassis_nodes = [&](const std::string& pool) {
    Node node_template = GpuNode("", pool);
    node_template.labels = node_template.labels.With("chassis", "c0");
    return AddNodes(fleet_, node_template, 2);
  };
  AddJob(fleet_, "train", add_chassis_nodes("gpu"));
  add_chassis_nodes("other");
  request_.mutable_selection()->add_pools("gpu");
  policy_.add_unit_labels("chassis");
  policy_.set_upgrade_to(kTarget);
  Start();
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kCordon), 2);
  ExpectUpgraded("gpu", 2);
}

TEST_F(UpgradeTest, ASurgeIsCancelledAndRepeatedIfANodeIsUncordoned) {
  StartPool(4);
  CallBefore(Action::kUpgradePool, [&] {
    Edit("gpu-000", [](Node& drained) { drained.cordoned = false; });
  });
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kCancelOperation), 1);
  EXPECT_EQ(CountActions(Action::kUpgradePool), 2);
  ExpectUpgraded("gpu", 4);
}

TEST_F(UpgradeTest, AServingPoolRollsAndIsThenSurgedWithinItsBudget) {
  AddService(6, 2);
  policy_.set_upgrade_to(kTarget);
  Start();
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_GE(GetActions(Action::kUpgradePool).at(0).time,
            GetActions(Action::kRelease).back().time);
  const v1::SurgeSettings sent =
      GetActions(Action::kSetSurge).at(0).action.set_surge().settings();
  EXPECT_EQ(sent.max_surge() + sent.max_unavailable(), 2);
  ExpectUpgraded("serve", 6);
}

TEST_F(UpgradeTest, AnEmptyCopyIsCreatedAndDeletedBeforeThePoolIs) {
  StartPool(21);
  CallBefore(Action::kDeletePool, [&] {
    EXPECT_EQ(CountActions(Action::kCreateTrialPool), 1);
    EXPECT_EQ(CountActions(Action::kDeleteTrialPool), 1);
  });
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kDeletePool), 1);
}

TEST_F(UpgradeTest, ARefusedTrialTurnsReCreationIntoASurge) {
  StartPool(21);
  StubOutcome(Action::kCreateTrialPool, ActionResult::REFUSED);
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kDeletePool), 0);
  EXPECT_EQ(GetActions(Action::kSetSurge)
                .at(0)
                .action.set_surge()
                .settings()
                .max_unavailable(),
            20);
  ExpectUpgraded("gpu", 21);
}

TEST_F(UpgradeTest, AnUnsupportedTrialTurnsReCreationIntoASurge) {
  StartPool(21);
  intercept_ = [](const Action& action) -> std::optional<ActionResult> {
    if (action.has_create_trial_pool() || action.has_delete_trial_pool())
      return MakeResult(ActionResult::UNSUPPORTED);
    return std::nullopt;
  };
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kDeletePool), 0);
  ExpectUpgraded("gpu", 21);
}

TEST_F(UpgradeTest, AbortDeletesTheTrialPool) {
  StartPool(21);
  EXPECT_THAT(RunUntil(Action::kCreateTrialPool).irrevocable(),
              ElementsAre(HasSubstr("trial copy")));
  EXPECT_EQ(AbortRun().state(), v1::RUN_ABORTED);
  EXPECT_GE(CountActions(Action::kDeleteTrialPool), 1);
  EXPECT_EQ(CountActions(Action::kDeletePool), 0);
  ExpectClean();
}

TEST_F(UpgradeTest, ReCreationNeedsPermission) {
  StartPool(21);
  EXPECT_THAT(std::string(hostwave::Run(plan_, *simulator_).status().message()),
              HasSubstr("set allow_recreate"));
}

TEST_F(UpgradeTest, TheDefinitionIsStoredBeforeTheDeleteAndOutlivesAStockOut) {
  simulation_.faults.stock_out = 1;
  StartPool(21);
  CallBefore(Action::kDeletePool, [&] {
    EXPECT_THAT(store_.progress.units().rbegin()->upgrades(0).definition(),
                HasSubstr("gpu"));
  });
  const v1::RunReport report = RunPlan();
  EXPECT_THAT(report.summary(), HasSubstr("enough resources"));
  EXPECT_THAT(report.irrevocable(), ElementsAre(HasSubstr("has been deleted")));
  simulator_->Heal();
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kDeletePool), 1);
  ExpectUpgraded("gpu", 21);
}

TEST_F(UpgradeTest, ANodeThatJoinsIsDrainedBeforeTheDeleteAndCounted) {
  StartPool(21);
  CallBefore(Action::kStartMaintenance, [&] {
    Inject(GpuNode("gpu-new"));
    Inject(DeploymentPod("late", "late-0", "gpu-new"));
  });
  EXPECT_TRUE(RunPlan().ok());
  ExpectUpgraded("gpu", 22);
}

TEST_F(UpgradeTest, SettingsAreRestoredAfterAFailure) {
  StartPool(4);
  StubOutcome(Action::kUpgradePool, ActionResult::REFUSED);
  EXPECT_EQ(RunPlan().state(), v1::RUN_FAILED);
  ExpectSettingsRestored("gpu");
  intercept_ = nullptr;
  EXPECT_TRUE(RunPlan().ok());
  ExpectUpgraded("gpu", 4);
}

TEST_F(UpgradeTest, ASuccessfulOperationThatChangesNoNodeIsAFailure) {
  StartPool(2);
  StubOutcome(Action::kUpgradePool, ActionResult::DONE);
  EXPECT_THAT(RunPlan().summary(), HasSubstr("has version 1.33.5"));
  ExpectSettingsRestored("gpu");
}

TEST_F(UpgradeTest, AbortRestoresTheSettings) {
  StartPool(4);
  EXPECT_THAT(RunUntil(Action::kSetSurge).held().changed_pools(),
              ElementsAre("gpu"));
  EXPECT_THAT(GetOutcomes(AbortRun()), Each(Unit::ABORTED));
  EXPECT_EQ(CountActions(Action::kUpgradePool), 0);
  ExpectSettingsRestored("gpu");
  ExpectClean();
}

TEST_F(UpgradeTest, AbortNeverSendsTheDelete) {
  StartPool(21);
  StubOutcome(Action::kDeletePool, ActionResult::RETRY);
  RunUntil(Action::kDeletePool);
  intercept_ = nullptr;
  AbortRun();
  EXPECT_EQ(CountActions(Action::kDeletePool), 1);
  ExpectClean();
}

TEST_F(UpgradeTest, AbortCreatesADeletedPoolAgain) {
  StartPool(21);
  RunUntil(Action::kDeletePool);
  AdvanceTime(absl::Hours(1));
  AbortRun();
  ExpectUpgraded("gpu", 21);
}

TEST_F(UpgradeTest, AbortCreatesAPoolWhoseDeletionIsStillUnderWay) {
  StartPool(21);
  RunUntil(Action::kDeletePool);
  AbortRun();
  AdvanceTime(absl::Hours(1));
  ExpectUpgraded("gpu", 21);
}

TEST_F(UpgradeTest, AbortDoesNotTreatALostNodeAsADeletion) {
  StartPool(21);
  StubOutcome(Action::kDeletePool, ActionResult::RETRY);
  RunUntil(Action::kDeletePool);
  intercept_ = nullptr;
  Inject(Removal{"Node", "", "gpu-000"});
  EXPECT_EQ(AbortRun().state(), v1::RUN_ABORTED);
  EXPECT_EQ(CountActions(Action::kDeletePool), 1);
}

TEST_F(UpgradeTest, ARefusalAfterALostDeleteDoesNotLoseThePool) {
  StartPool(21);
  RunUntil(Action::kDeletePool);
  StubOutcome(Action::kDeletePool, ActionResult::REFUSED);
  EXPECT_EQ(RunPlan().state(), v1::RUN_FAILED);
  intercept_ = nullptr;
  AdvanceTime(absl::Hours(1));
  EXPECT_TRUE(RunPlan().ok());
  ExpectUpgraded("gpu", 21);
}

TEST_F(UpgradeTest, APoolIsSavedAgainAfterARefusedDelete) {
  StartPool(21);
  StubOutcome(Action::kDeletePool, ActionResult::REFUSED);
  EXPECT_EQ(RunPlan().state(), v1::RUN_FAILED);
  intercept_ = nullptr;
  Inject(GpuNode("gpu-new"));
  EXPECT_TRUE(RunPlan().ok());
  ExpectUpgraded("gpu", 22);
}

TEST_F(UpgradeTest, AnUncordonedNodeOfAnyVersionIsDrainedBeforeTheDelete) {
  StartPool(21);
  StubOutcome(Action::kDeletePool, ActionResult::RETRY);
  RunUntil(Action::kDeletePool);
  intercept_ = nullptr;
  Edit("gpu-000", [](Node& node) {
    node.cordoned = false;
    node.version = kTarget;
  });
  EXPECT_TRUE(RunPlan().ok());
  ExpectUpgraded("gpu", 21);
}

TEST_F(UpgradeTest, NoPoolIsDeletedForAVersionThatGkeHasWithdrawn) {
  StartPool(21);
  Inject(Cluster{.name = "c", .valid_node_versions = {"1.34.2-gke.1"}});
  EXPECT_THAT(RunPlan().summary(), HasSubstr("no longer offers"));
  EXPECT_EQ(CountActions(Action::kDeletePool), 0);
  AbortRun();
  ExpectClean();
}

TEST_F(UpgradeTest, AnUncordonedNodeIsCordonedAgainBeforeAWideSurge) {
  StartPool(4);
  RunUntil(Action::kSetSurge);
  Edit("gpu-000", [](Node& node) { node.cordoned = false; });
  CallBefore(Action::kUpgradePool,
             [&] { EXPECT_TRUE(node("gpu-000").cordoned); });
  EXPECT_TRUE(RunPlan().ok());
  ExpectUpgraded("gpu", 4);
}

TEST_F(UpgradeTest, AbortRestoresTheSettingsOfAPoolThatIsDrainedAgain) {
  StartPool(4);
  RunUntil(Action::kSetSurge);
  Edit("gpu-000", [](Node& node) { node.cordoned = false; });
  RunUntil(Action::kCordon);
  AbortRun();
  ExpectSettingsRestored("gpu");
  ExpectClean();
}

class CrashAtEveryAction : public UpgradeTest,
                           public testing::WithParamInterface<int> {};
INSTANTIATE_TEST_SUITE_P(SurgeAndReCreation, CrashAtEveryAction,
                         testing::Values(3, 21));

TEST_P(CrashAtEveryAction, AnUpgradeLosesNoState) {
  StartPool(GetParam());
  absl::flat_hash_set<std::string> distinct_ids;
  bool crash = false;
  intercept_ = [&](const Action& action) {
    crash = action.kind_case() >= Action::kReadPool &&
            distinct_ids.insert(action.id()).second;
    return std::nullopt;
  };
  options_.stop = [&] { return std::exchange(crash, false); };
  int starts = 1;
  while (RunPlan().state() == v1::RUN_UNFINISHED) ++starts;
  EXPECT_GE(starts, 4);
  ExpectUpgraded("gpu", GetParam());
}

}  // namespace
}  // namespace hostwave::test
