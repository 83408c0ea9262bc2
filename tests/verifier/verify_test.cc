// The verifier's rules on coverage, form, time and upgrades.

#include <limits>

#include "fixtures/verifier_fixture.h"

namespace hostwave::test {
namespace {

TEST_F(VerifyTest, EveryDueNodeIsMaintainedOnce) {
  AddNamedNodes("abc");
  EXPECT_EQ(VerifyPlan("ab|c"), "sound");
  EXPECT_EQ(VerifyPlan("ab"), "NODE_MISSING");
  EXPECT_EQ(VerifyPlan("ab|bc"), "NODE_TWICE");
  EXPECT_EQ(VerifyPlan("aab|c"), "NODE_TWICE");
  EXPECT_EQ(VerifyPlan("ab|cz"), "UNKNOWN_NODE");
}

TEST_F(VerifyTest, APlanThatListsItsBlockedNodesIsSoundButNotOk) {
  AddNamedNodes("ab");
  SetRefusal(plan_.add_blocked(), "b", v1::FRAGILE_POD);
  EXPECT_EQ(VerifyPlan("a"), "sound");
  EXPECT_FALSE(Verify(fleet_, plan_)->ok());
  plan_.set_ok(true);
  EXPECT_EQ(ListViolations(fleet_, plan_), "MALFORMED");
}

TEST_F(VerifyTest, TheReasonForLeavingANodeOutMustBeTrue) {
  AddNamedNodes("ab");
  SetRefusal(plan_.add_left_out(), "b", v1::NOT_PENDING);
  for (const v1::Reason reason :
       {v1::NOT_PENDING, v1::SKIPPED, v1::ALREADY_UNDER_WAY, v1::SHORT_LIVED,
        v1::ALREADY_UPGRADED, v1::FRAGILE_POD, v1::SPOT}) {
    plan_.mutable_left_out(0)->set_reason(reason);
    EXPECT_EQ(VerifyPlan("a"), "NODE_MISSING") << v1::Reason_Name(reason);
  }
  EditNode("b", [](Node& b) { b.hardware.provisioning = Provisioning::kSpot; });
  EXPECT_EQ(VerifyPlan("a"), "sound");
  policy().set_maintain_spot(true);
  EXPECT_EQ(VerifyPlan("a"), "NODE_MISSING");
}

TEST_F(VerifyTest, NodesThatAreSkippedOrNotDueAreLeftAlone) {
  AddNamedNodes("a");
  AddNamedNodes("b", GpuNode(""));
  EXPECT_EQ(VerifyPlan("ab"), "NODE_FORBIDDEN");
  policy().set_assume_pending(true);
  EXPECT_EQ(VerifyPlan("ab"), "sound");
  EXPECT_EQ(VerifyPlan("a"), "NODE_MISSING");
  policy().add_skip_nodes("b");
  EXPECT_EQ(VerifyPlan("ab"), "NODE_FORBIDDEN");
}

TEST_F(VerifyTest, OnePendingMemberExpandsToItsSlice) {
  AddNamedNodes("a", WithPendingEvent(TpuNode("")));
  AddNamedNodes("bcd", TpuNode(""));
  EXPECT_EQ(VerifyPlan("abcd"), "sound");
  EXPECT_EQ(VerifyPlan("a"), "SPLIT_UNIT");
  EXPECT_EQ(VerifyPlan("ab|cd"), "SPLIT_UNIT");
}

TEST_F(VerifyTest, AGangIsSplitOnlyWhereThereIsNoOtherWay) {
  AddNamedNodes("abc");
  AddJob(fleet_, "train", SplitLetters("ab"));
  EXPECT_EQ(VerifyPlan("ab|c"), "sound");
  EXPECT_EQ(VerifyPlan("ac|b"), "SPLIT_GANG");
  policy().set_batch_size(1);
  EXPECT_EQ(VerifyPlan("a|b|c"), "sound");
}

TEST_F(VerifyTest, AGangBringsItsPendingNodesFromBeyondTheSelection) {
  AddNamedNodes("ab");
  AddJob(fleet_, "train", SplitLetters("ab"));
  plan_.mutable_request()->mutable_selection()->add_nodes("a");
  EXPECT_EQ(VerifyPlan("ab"), "sound");
  EXPECT_EQ(VerifyPlan("a"), "SPLIT_GANG");
}

TEST_F(VerifyTest, AnEditToTheWavesAloneIsExplained) {
  AddNamedNodes("abc");
  AddService("llama", "abc", 2);
  ASSERT_EQ(VerifyPlan("ab|c"), "sound");
  plan_.mutable_waves(0)->add_nodes("c");
  EXPECT_EQ(ListViolations(fleet_, plan_),
            "MALFORMED NODE_TWICE BUDGET_BROKEN");
  plan_.mutable_waves()->DeleteSubrange(0, 1);
  EXPECT_EQ(ListViolations(fleet_, plan_), "MALFORMED NODE_MISSING");
}

TEST_F(VerifyTest, TasksThatContradictThemselvesAreMalformed) {
  AddNamedNodes("ab");
  ASSERT_EQ(VerifyPlan("a|b"), "sound");
  const v1::Plan sound = plan_;
  for (const auto mutate : std::initializer_list<void (*)(v1::Task&)>{
           [](v1::Task& task) { task.set_id("t1"); },
           [](v1::Task& task) { task.clear_kind(); },
           [](v1::Task& task) { task.clear_start(); },
           [](v1::Task& task) { *task.mutable_end() = task.start(); },
           [](v1::Task& task) { task.add_after("nothing"); },
           [](v1::Task& task) { task.add_waits_for("no-such-pod"); },
           [](v1::Task& task) {
             task.mutable_end()->set_seconds(
                 std::numeric_limits<int64_t>::max());
           }}) {
    plan_ = sound;
    mutate(*plan_.mutable_tasks(1));
    EXPECT_TRUE(VerifyPlan().starts_with("MALFORMED")) << plan_.DebugString();
  }
}

TEST_F(VerifyTest, APlanForAnotherClusterIsRejected) {
  AddNamedNodes("a");
  Add(fleet_, ClusterFacts{.uid = "ours"});
  plan_.mutable_cluster()->set_uid("theirs");
  EXPECT_EQ(VerifyPlan("a"), "WRONG_CLUSTER");
  plan_.mutable_cluster()->set_uid("ours");
  plan_.mutable_request()->mutable_selection()->add_pools("elsewhere");
  EXPECT_EQ(VerifyPlan(""), "WRONG_CLUSTER");
}

TEST_F(VerifyTest, APlanThatCannotBeReadIsAnError) {
  AddNamedNodes("a");
  v1::Plan newer = plan_;
  newer.set_format_version(kPlanFormatVersion + 1);
  EXPECT_FALSE(Verify(fleet_, newer).ok());
  EXPECT_FALSE(Verify(fleet_, v1::Plan()).ok());
  plan_.mutable_request()->mutable_selection()->set_selector("a in (");
  EXPECT_FALSE(Verify(fleet_, plan_).ok());
}

TEST_F(VerifyTest, ATaskHasTimeForMarginGraceAndWarmUp) {
  AddNamedNodes("a");
  AddService("llama", "a", 1);
  EditPod("llama-0", [](Pod& pod) { pod.grace_period = absl::Minutes(40); });
  *policy().mutable_durations()->mutable_warm_up() = ToProto(absl::Minutes(20));
  EXPECT_EQ(VerifyPlan("a"), "sound");
  EditPod("llama-0", [](Pod& pod) { pod.grace_period += absl::Seconds(1); });
  EXPECT_EQ(VerifyPlan(), "TOO_SHORT");
}

TEST_F(VerifyTest, OutagesLieInOpenTime) {
  AddNamedNodes("ab");
  v1::Period& window = *policy().add_windows();
  window.set_from("00:00");
  window.set_to("12:00");
  EXPECT_EQ(VerifyPlan("a|b"), "sound");
  window.set_to("11:59");
  EXPECT_EQ(VerifyPlan(), "OUTSIDE_WINDOW");
  EXPECT_EQ(VerifyPlan("ab"), "sound");
  policy().set_start("1m");
  EXPECT_EQ(VerifyPlan(), "OUTSIDE_WINDOW");
}

TEST_F(VerifyTest, TasksPastTheDeadlineMustBeListedAsLate) {
  AddNamedNodes("ab");
  policy().set_deadline("12h");
  EXPECT_EQ(VerifyPlan("a|b"), "sound");
  policy().set_deadline("11h");
  EXPECT_EQ(VerifyPlan(), "DEADLINE_MISSED");
  SetRefusal(plan_.add_late(), "b", v1::DEADLINE_MISSED);
  EXPECT_EQ(VerifyPlan(), "sound");
}

TEST_F(VerifyTest, EachNodeHasItsOwnDeadline) {
  AddNamedNodes("a");
  AddNamedNodes("b", WithPendingEvent(GpuNode(""), At(5)));
  EXPECT_EQ(VerifyPlan("b|a"), "sound");
  EXPECT_EQ(VerifyPlan("a|b"), "DEADLINE_MISSED");
}

TEST_F(VerifyTest, AFixedEventIsAwaitedFromBeforeItUntilAfter) {
  AddNamedNodes("a", WithPendingEvent(GpuNode(""), At(10)));
  const auto await = [&](double start, double length) {
    plan_.clear_tasks();
    AddTask("a", start, length, v1::Task::AWAIT_MAINTENANCE);
    return VerifyPlan();
  };
  EXPECT_EQ(await(9, 6), "MALFORMED");
  EditNode("a", [](Node& a) { a.maintenance->can_reschedule = false; });
  policy().set_start("20h");
  EXPECT_EQ(await(9, 6), "sound");
  EXPECT_EQ(await(9, 5.5), "TOO_SHORT");
  EXPECT_EQ(await(11, 6), "TOO_SHORT");
  policy().clear_start();
  EXPECT_EQ(VerifyPlan("a"), "MALFORMED");
}

TEST_F(VerifyTest, ANodeThatJoinsAFixedEventKeepsItsOwnTimes) {
  AddNamedNodes("ab", WithPendingEvent(GpuNode(""), At(10)));
  EditNode("a", [](Node& a) { a.maintenance->can_reschedule = false; });
  AddTask("ab", 9, 6, v1::Task::AWAIT_MAINTENANCE);
  EXPECT_EQ(VerifyPlan(), "sound");
  policy().set_start("20h");
  EXPECT_EQ(VerifyPlan(), "OUTSIDE_WINDOW");
  policy().clear_start();
  EditNode("b", [](Node& b) { b.maintenance->start = At(5); });
  EXPECT_EQ(VerifyPlan(), "DEADLINE_MISSED");
}

TEST_F(VerifyTest, ATaskStartsOnceThoseThatItFollowsHaveEnded) {
  AddNamedNodes("abc");
  AddTask("a", 0);
  AddTask("b", 6).add_after("t1");
  v1::Task& third = AddTask("c", 11);
  EXPECT_EQ(VerifyPlan(), "sound");
  third.add_after("t2");
  EXPECT_EQ(VerifyPlan(), "WRONG_ORDER");
}

TEST_F(VerifyTest, AParallelPoolGoesAtOnceButForItsCanary) {
  AddNamedNodes("abc");
  policy().set_strategy(v1::PARALLEL);
  EXPECT_EQ(VerifyPlan("abc"), "sound");
  EXPECT_EQ(VerifyPlan("a|bc"), "WRONG_ORDER");
  policy().set_canary_nodes(1);
  EXPECT_EQ(VerifyPlan("a|bc"), "sound");
}

TEST_F(VerifyTest, TheCanaryIsSmallAndComesBackFirst) {
  AddNamedNodes("abc");
  policy().set_canary_nodes(1);
  EXPECT_EQ(VerifyPlan("ab|c"), "WRONG_ORDER");
  EXPECT_EQ(VerifyPlan("a"), "NODE_MISSING");
  AddTask("bc", 5);
  EXPECT_EQ(VerifyPlan(), "WRONG_ORDER");
}

TEST_F(VerifyTest, OutagesThatOnlyUpgradeCountTowardsTheCanary) {
  AddNamedNodes("abc", GpuNode(""));
  policy().set_upgrade_to("1.34.1-gke.1");
  policy().set_per_node_upgrade(true);
  policy().set_canary_nodes(1);
  v1::Upgrade& upgrade = *plan_.add_upgrades();
  upgrade.set_pool("gpu");
  upgrade.set_task("t1");
  upgrade.set_to_version(policy().upgrade_to());
  upgrade.set_method(v1::Upgrade::PER_NODE);
  upgrade.set_max_surge(3);
  const auto verify_upgrades = [&](const std::string& first,
                                   const std::string& second,
                                   double second_start) {
    plan_.clear_tasks();
    AddTask(first, 0, 1, v1::Task::UPGRADE).set_pool("gpu");
    AddTask(second, second_start, 1, v1::Task::UPGRADE).set_pool("gpu");
    return VerifyPlan();
  };
  EXPECT_EQ(verify_upgrades("a", "bc", 1), "sound");
  EXPECT_EQ(verify_upgrades("ab", "c", 1), "WRONG_ORDER");
  EXPECT_EQ(verify_upgrades("a", "bc", 0.5), "WRONG_ORDER");
  // A pool that is upgraded in one outage is one unit.
  upgrade.set_method(v1::Upgrade::SURGE);
  plan_.clear_tasks();
  AddTask("abc", 0, 1, v1::Task::UPGRADE).set_pool("gpu");
  EXPECT_EQ(VerifyPlan(), "sound");
}

// A sound plan: a reserved pool is maintained in two waves, and then surges.
class VerifyUpgradeTest : public VerifyTest {
 protected:
  VerifyUpgradeTest() {
    AddNamedNodes("abcd");
    AddService("llama", "abcd", 2);
    Add(fleet_, Cluster{.name = "test", .master_version = "1.34.1-gke.1"});
    Add(fleet_, NodePool{.name = "gpu", .reservation = "ours"});
    EXPECT_EQ(VerifyPlan("ab|cd"), "sound");
    task_ = &AddTask("abcd", 12, 1, v1::Task::UPGRADE);
    task_->clear_outage();
    task_->set_pool("gpu");
    upgrade_ = plan_.add_upgrades();
    upgrade_->set_pool("gpu");
    upgrade_->set_task(task_->id());
    upgrade_->set_method(v1::Upgrade::SURGE);
    upgrade_->set_max_unavailable(2);
    SetTargetVersion("1.34.1-gke.1");
    EXPECT_EQ(VerifyPlan(), "sound");
  }

  void SetTargetVersion(const std::string& version) {
    policy().set_upgrade_to(version);
    upgrade_->set_to_version(version);
  }

  v1::Task* task_;
  v1::Upgrade* upgrade_;
};

TEST_F(VerifyUpgradeTest, ItComesAfterAllMaintenance) {
  *task_->mutable_start() = ToProto(At(-1));
  EXPECT_TRUE(VerifyPlan().ends_with("WRONG_ORDER"));
}

TEST_F(VerifyUpgradeTest, ItCoversTheWholePool) {
  AddNamedNodes("e", GpuNode(""));
  EXPECT_EQ(VerifyPlan(), "UNSAFE_UPGRADE");
}

TEST_F(VerifyUpgradeTest, EverySelectedPoolIsUpgradedOrRefused) {
  AddNamedNodes("e", GpuNode("", "other"));
  EXPECT_EQ(VerifyPlan(), "NODE_MISSING");
  SetRefusal(plan_.add_left_out(), "e", v1::ALREADY_UPGRADED);
  EXPECT_EQ(VerifyPlan(), "NODE_MISSING");
  EditNode("e", [](Node& e) { e.version = "1.34.1-gke.1"; });
  EXPECT_EQ(VerifyPlan(), "sound");
}

TEST_F(VerifyUpgradeTest, ASurgeCountsItsWorstNodes) {
  upgrade_->set_max_surge(1);
  EXPECT_EQ(VerifyPlan(), "BUDGET_BROKEN");
  upgrade_->set_max_surge(0);
  AddService("pair", "ac", 1, 1);
  EXPECT_EQ(VerifyPlan(), "BUDGET_BROKEN");
}

TEST_F(VerifyUpgradeTest, ASurgeCountsPodsWithNoAccelerator) {
  AddService("dns", "ac", 1, 0);
  EXPECT_EQ(VerifyPlan(), "BUDGET_BROKEN");
}

TEST_F(VerifyUpgradeTest, EachRoundHasItsTime) {
  *task_->mutable_end() = ToProto(At(12.5));
  EXPECT_EQ(VerifyPlan(), "sound");
  upgrade_->set_max_unavailable(1);
  EXPECT_EQ(VerifyPlan(), "TOO_SHORT");
}

TEST_F(VerifyUpgradeTest, APoolInErrorIsNotUpgraded) {
  Add(fleet_,
      NodePool{.name = "gpu", .reservation = "ours", .has_error = true});
  EXPECT_EQ(VerifyPlan(), "UNSAFE_UPGRADE");
}

TEST_F(VerifyUpgradeTest, AnAutopilotManagedPoolKeepsItsOwnSettings) {
  NodePool pool = {
      .name = "gpu", .max_unavailable = 2, .autopilot_managed = true};
  Add(fleet_, pool);
  EXPECT_EQ(VerifyPlan(), "UNSAFE_UPGRADE");
  upgrade_->set_keeps_settings(true);
  EXPECT_EQ(VerifyPlan(), "sound");
  pool.max_surge = 1;
  Add(fleet_, pool);
  EXPECT_EQ(VerifyPlan(), "UNSAFE_UPGRADE");
}

TEST_F(VerifyUpgradeTest, ASurgeKeepsToItsLimit) {
  policy().set_surge_limit(1);
  EXPECT_EQ(VerifyPlan(), "UNSAFE_UPGRADE");
}

TEST_F(VerifyUpgradeTest, AnUnreservedPoolReleasesNoVm) {
  Add(fleet_, NodePool{.name = "gpu"});
  EXPECT_EQ(VerifyPlan(), "UNSAFE_UPGRADE");
  upgrade_->set_max_unavailable(0);
  upgrade_->set_max_surge(2);
  EXPECT_EQ(VerifyPlan(), "sound");
}

TEST_F(VerifyUpgradeTest, OnlyAFullyDrainedReservedPoolIsRecreated) {
  Add(fleet_, MaxUnavailable("llama", 4));
  upgrade_->set_method(v1::Upgrade::RECREATE);
  EXPECT_EQ(VerifyPlan(), "UNSAFE_UPGRADE");
  task_->set_outage("whole");
  EXPECT_EQ(VerifyPlan(), "sound");
  Add(fleet_, Reservation{.name = "ours", .zone = kZone, .end = At(12.5)});
  EXPECT_EQ(VerifyPlan(), "UNSAFE_UPGRADE");
  Add(fleet_, NodePool{.name = "gpu"});
  EXPECT_EQ(VerifyPlan(), "UNSAFE_UPGRADE");
}

TEST_F(VerifyUpgradeTest, TheVersionIsTheRequestedOneAndWithinSkew) {
  upgrade_->set_to_version("1.33.9-gke.1");
  EXPECT_EQ(VerifyPlan(), "UNSAFE_UPGRADE");
  for (const char* version : {"1.34.1-gke.2", "1.35", "1.31.9-gke.1"}) {
    SetTargetVersion(version);
    EXPECT_EQ(VerifyPlan(), "UNSAFE_UPGRADE") << version;
  }
}

}  // namespace
}  // namespace hostwave::test
