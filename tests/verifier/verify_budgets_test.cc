// The verifier's own accounting, and its rules on pods.

#include "fixtures/verifier_fixture.h"

namespace hostwave::test {
namespace {

TEST_F(VerifyTest, APdbHoldsAtEveryMoment) {
  AddNamedNodes("abc");
  AddService("llama", "abc", 2);
  EXPECT_EQ(VerifyPlan("abc"), "BUDGET_BROKEN");
  EXPECT_EQ(VerifyPlan("ab|c"), "sound");
  *plan_.mutable_tasks(1)->mutable_start() = ToProto(At(6) - absl::Seconds(1));
  EXPECT_EQ(VerifyPlan(), "BUDGET_BROKEN");
  EXPECT_EQ(Verify(fleet_, plan_)->violations(0).message(),
            "PDB default/llama lets 2 pods go, but at 2027-03-01T05:59:59Z the "
            "plan takes 3: c");
  policy().add_override_budgets("default/llama");
  EXPECT_EQ(VerifyPlan("abc"), "sound");
}

TEST_F(VerifyTest, TasksOfOneOutageAreDownThroughout) {
  AddNamedNodes("ab");
  AddService("llama", "ab", 1);
  ASSERT_EQ(VerifyPlan("a|b"), "sound");
  plan_.mutable_tasks(1)->set_outage("t1");
  EXPECT_EQ(VerifyPlan(), "BUDGET_BROKEN");
}

TEST_F(VerifyTest, WhatIsAlreadyDownCountsOnce) {
  AddNamedNodes("abc");
  AddService("llama", "abc", 2);
  EditNode("c", [](Node& c) { c.ready = false; });
  EXPECT_EQ(VerifyPlan("ab|c"), "BUDGET_BROKEN");
  EXPECT_EQ(VerifyPlan("ac|b"), "sound");
}

TEST_F(VerifyTest, ABrokenBudgetForbidsOnlyWhatAddsToIt) {
  AddNamedNodes("ab");
  AddService("llama", "ab", 0);
  EditNode("a", [](Node& a) { a.ready = false; });
  EXPECT_EQ(VerifyPlan("a|b"), "BUDGET_BROKEN");
  SetRefusal(plan_.add_blocked(), "b", v1::BUDGET_TOO_SMALL);
  EXPECT_EQ(VerifyPlan("a"), "sound");
}

TEST_F(VerifyTest, AWorkloadWithNoBudgetLosesAQuarterOrWhatThePlanWidensItTo) {
  AddNamedNodes("abcdefgh");
  AddService("llama", "abcdefgh", -1, 1);
  EXPECT_EQ(VerifyPlan("ab|cd|ef|gh"), "sound");
  EXPECT_EQ(VerifyPlan("abc|d|ef|gh"), "BUDGET_BROKEN");
  AddService("llama", "aaabcdefgh", -1, 1);
  EXPECT_EQ(VerifyPlan("a|bc|de|fg|h"), "BUDGET_BROKEN");
  v1::Budget& budget = *plan_.add_budgets();
  budget.set_name("default budget of Deployment default/llama");
  budget.set_widened(true);
  budget.set_limit(5);  // No hardware unit holds more than 3.
  EXPECT_EQ(VerifyPlan("a|bcd|efg|h"), "sound");
  EXPECT_EQ(VerifyPlan("ab|cd|efg|h"), "BUDGET_BROKEN");
}

TEST_F(VerifyTest, AFloorRoundsUpAndReplacesTheDefault) {
  AddNamedNodes("abcde");
  AddService("llama", "abcde", -1);
  v1::Floor& floor = *policy().add_floors();
  floor.add_labels("app");
  floor.set_keep_percent(50);
  EXPECT_EQ(VerifyPlan("ab|cd|e"), "sound");
  EXPECT_EQ(VerifyPlan("abc|de"), "BUDGET_BROKEN");
}

TEST_F(VerifyTest, ACapRoundsDownInEachGroup) {
  AddNamedNodes("abc");
  AddNamedNodes("d", WithPendingEvent(GpuNode("", "other")));
  v1::Cap& cap = *policy().add_caps();
  cap.set_per("pool");
  cap.set_max_percent(50);
  EXPECT_EQ(VerifyPlan("ad|b|c"), "sound");
  EXPECT_EQ(VerifyPlan("ab|cd"), "BUDGET_BROKEN");
}

TEST_F(VerifyTest, TheBatchSizeCountsWhatIsDownInThePlansPools) {
  AddNamedNodes("ab");
  AddNamedNodes("c", GpuNode("", "other"));
  EditNode("c", [](Node& c) { c.ready = false; });
  policy().set_batch_size(2);
  EXPECT_EQ(VerifyPlan("ab"), "sound");
  AddNamedNodes("d", GpuNode(""));
  EditNode("d", [](Node& d) { d.ready = false; });
  EXPECT_EQ(VerifyPlan("ab"), "BUDGET_BROKEN");
}

TEST_F(VerifyTest, NodesWithNoPodDataNeedALimitUnlessParallel) {
  for (const char* name : {"a", "b"})
    Add(fleet_, WithPendingEvent(GpuNode(name)));
  EXPECT_EQ(VerifyPlan("a|b"), "BUDGET_BROKEN");
  policy().set_unknown_batch_size(1);
  EXPECT_EQ(VerifyPlan("a|b"), "sound");
  EXPECT_EQ(VerifyPlan("ab"), "BUDGET_BROKEN");
  policy().set_strategy(v1::PARALLEL);
  EXPECT_EQ(VerifyPlan("ab"), "sound");
}

// Three replicas of two pods, of which only the first pods' nodes are due.
class VerifyServingGangTest : public VerifyTest {
 protected:
  VerifyServingGangTest() {
    AddNamedNodes("ace");
    AddNamedNodes("bdf", GpuNode(""));
    AddService("llama", "abcdef", 3);
    for (int i = 0; i < 6; ++i) {
      EditPod("llama-" + std::to_string(i),
              [&](Pod& pod) { pod.gang = std::to_string(i / 2); });
    }
  }
};

TEST_F(VerifyServingGangTest, OnePodTakesItsWholeGang) {
  EXPECT_EQ(VerifyPlan("a|c|e"), "sound");
  EXPECT_EQ(VerifyPlan("ab|c|e"), "sound");
  EXPECT_EQ(VerifyPlan("ac|e"), "BUDGET_BROKEN");
}

TEST_F(VerifyServingGangTest, AGangWithAnUnhealthyMemberIsDownAlready) {
  EditPod("llama-1", [](Pod& pod) { pod.ready = false; });
  EXPECT_EQ(VerifyPlan("a|c|e"), "BUDGET_BROKEN");
  SetRefusal(plan_.add_blocked(), "ce", v1::BUDGET_SPENT);
  EXPECT_EQ(VerifyPlan("a"), "sound");
}

TEST_F(VerifyTest, ASplitTrainingGangStaysDownBetweenItsOutages) {
  AddNamedNodes("abc");
  AddJob(fleet_, "one", SplitLetters("ab"));
  AddJob(fleet_, "two", SplitLetters("c"));
  policy().set_batch_size(1);
  v1::Floor& floor = *policy().add_floors();
  floor.set_selector("app in (one,two)");
  floor.set_keep(1);
  EXPECT_EQ(VerifyPlan("a|b|c"), "sound");
  EXPECT_EQ(VerifyPlan("a|c|b"), "BUDGET_BROKEN");
}

TEST_F(VerifyTest, AFragilePodBlocksUnlessItsLossIsAllowed) {
  AddNamedNodes("a");
  Add(fleet_, BarePod("notebook", "a"));
  EXPECT_EQ(VerifyPlan("a"), "POD_BLOCKS");
  policy().set_allow_pod_loss(true);
  EXPECT_EQ(VerifyPlan(), "sound");
}

TEST_F(VerifyTest, OnlyPodsThatEndAreWaitedForAndOnlyWhenIdle) {
  AddNamedNodes("a");
  Add(fleet_, BarePod("notebook", "a"));
  AddService("llama", "a", 1);
  v1::Task& task = AddTask("a", 0);
  task.add_waits_for("default/notebook");
  EXPECT_EQ(VerifyPlan(), "POD_BLOCKS");
  policy().set_when_idle(true);
  EXPECT_EQ(VerifyPlan(), "sound");
  task.add_waits_for("default/llama-0");
  EXPECT_EQ(VerifyPlan(), "POD_BLOCKS");
}

TEST_F(VerifyTest, APodUnderTwoPdbsBlocksUnlessItsJobIsSuspended) {
  AddNamedNodes("ab");
  AddJob(fleet_, "train", SplitLetters("a"));
  AddService("llama", "b", 1);
  const auto cover_again = [&](const std::string& app) {
    Pdb pdb = MinAvailable(app, 0);
    pdb.name += "-again";
    Add(fleet_, pdb);
  };
  Add(fleet_, MinAvailable("train", 0));
  cover_again("train");
  EXPECT_EQ(VerifyPlan("ab"), "sound");
  cover_again("llama");
  EXPECT_EQ(VerifyPlan(), "POD_BLOCKS");
}

TEST_F(VerifyTest, AnUnhealthyPodBlocksWhereEvictionIsRefused) {
  AddNamedNodes("a");
  AddService("llama", "aa", 1, 1);
  EditPod("llama-0", [](Pod& pod) { pod.ready = false; });
  EditPod("llama-1", [](Pod& pod) { pod.ready = false; });
  EXPECT_EQ(VerifyPlan("a"), "POD_BLOCKS");
  Pdb permissive_pdb = MaxUnavailable("llama", 1);
  permissive_pdb.unhealthy_policy = Pdb::UnhealthyPolicy::kAlwaysAllow;
  Add(fleet_, permissive_pdb);
  EXPECT_EQ(VerifyPlan(), "sound");
}

// A sound plan: one of two pods moves to an empty node, s, so both nodes can be
// down.
class VerifyMoveTest : public VerifyTest {
 protected:
  VerifyMoveTest() {
    AddNamedNodes("ab");
    AddNamedNodes("s", GpuNode(""));
    AddService("llama", "ab", 1);
    EXPECT_EQ(VerifyPlan("ab"), "BUDGET_BROKEN");
    AddMove(0, "llama-0", "s");
    EXPECT_EQ(VerifyPlan(), "sound");
  }

  void AddMove(int task, const std::string& pod, const std::string& to) {
    v1::Move& move = *plan_.mutable_tasks(task)->add_moves();
    move.set_pod("default/" + pod);
    move.set_to(to);
  }
};

TEST_F(VerifyMoveTest, TheDestinationMustAdmitThePodAndBeInService) {
  const Fleet sound = fleet_;
  for (const auto mutate : std::initializer_list<void (*)(Node&)>{
           [](Node& s) { s.cordoned = true; }, [](Node& s) { s.ready = false; },
           [](Node& s) { s.taints.push_back({"reserved"}); },
           [](Node& s) { s.allocatable.gpus = 7; }}) {
    fleet_ = sound;
    EditNode("s", mutate);
    EXPECT_EQ(VerifyPlan(), "NO_ROOM");
  }
}

TEST_F(VerifyMoveTest, CapacityIsNotAssumed) {
  const Fleet sound = fleet_;
  EditPod("llama-0", [](Pod& pod) { pod.constrained = true; });
  EXPECT_EQ(VerifyPlan(), "NO_ROOM");
  fleet_ = sound;
  Pod bare_pod = BarePod("loner", "s");
  bare_pod.repels = true;
  Add(fleet_, bare_pod);
  EXPECT_EQ(VerifyPlan(), "NO_ROOM");
  Add(fleet_, GpuNode("u"));
  plan_.mutable_tasks(0)->mutable_moves(0)->set_to("u");
  EXPECT_EQ(VerifyPlan(), "NO_ROOM");
}

TEST_F(VerifyMoveTest, CapacityIsReservedOnce) {
  AddMove(0, "llama-1", "s");
  EXPECT_EQ(VerifyPlan(), "NO_ROOM");
}

TEST_F(VerifyMoveTest, ACompletedNodeOffersTheCapacityThatItsPodsFreed) {
  ASSERT_EQ(VerifyPlan("a|b"), "sound");
  AddMove(0, "llama-0", "s");
  AddMove(1, "llama-1", "a");
  EXPECT_EQ(VerifyPlan(), "sound");
  ASSERT_EQ(VerifyPlan("b|a"), "sound");
  AddMove(0, "llama-1", "a");
  AddMove(1, "llama-0", "s");
  EXPECT_EQ(VerifyPlan(), "NO_ROOM");
}

TEST_F(VerifyMoveTest, AMoveNeedsAnAllowanceOfOne) {
  plan_.clear_tasks();
  AddTask("b", 0);
  AddTask("a", 1);
  AddMove(1, "llama-0", "s");
  EXPECT_EQ(VerifyPlan(), "BUDGET_BROKEN");
}

}  // namespace
}  // namespace hostwave::test
