// Runs in which replicas were scheduled onto one node after planning.

#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/times.h"
#include "fixtures/simulation_fixture.h"
#include "hostwave/plan.h"

namespace hostwave::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using v1::Action;

constexpr char kTarget[] = "1.34.1-gke.200";

class PodSkew : public SimulationTest {
 protected:
  // Three nodes that are to surge, each with a pod of half its size, until a-1
  // joins a-0 on the first.
  void StartSurge() {
    nodes_ = AddNodes(fleet_, GpuNode(""), 3);
    AddDeployment(fleet_, "a", nodes_, 4);
    policy_.set_upgrade_to(kTarget);
    Start();
    Inject(DeploymentPod("a", "a-1", nodes_[0], 4));
  }

  void CountHooks() {
    options_.before_drain = [this](const HookCall&) {
      ++hooks_;
      return absl::OkStatus();
    };
  }

  Names nodes_;
  int hooks_ = 0;
};

TEST_F(PodSkew, AMultiNodeReplicaMovesAsOneWhenItsNodeHoldsTooMany) {
  nodes_ = AddNodes(fleet_, WithPendingEvent(GpuNode("")), 4);
  AddDeployment(fleet_, "a", nodes_, 2);
  const auto shard = [&](int index, const std::string& node) {
    Pod pod = DeploymentPod("a", absl::StrCat("a-", index), node, 2);
    pod.labels = pod.labels.With("shard", absl::StrCat(index / 2));
    return pod;
  };
  for (int i = 0; i < 4; ++i) Add(fleet_, shard(i, nodes_[i]));
  Add(fleet_, MaxUnavailable("a", 2));
  AddDaemonSet(fleet_);
  policy_.add_gangs()->set_label("shard");
  policy_.mutable_gangs(0)->set_serving(true);
  Start();
  for (int i = 0; i < 4; ++i) Inject(shard(i, nodes_[0]));
  EXPECT_TRUE(RunPlan().ok());
  ExpectClean();
}

TEST_F(PodSkew, AJobsIndependentPodsMoveWhenTheirNodeHoldsTooMany) {
  nodes_ = AddNodes(fleet_, WithPendingEvent(GpuNode("")), 2);
  AddJob(fleet_, "batch", nodes_, 2);
  policy_.set_independent_pods("app=batch");
  policy_.add_floors()->add_labels("app");
  policy_.mutable_floors(0)->set_keep(1);
  Start();
  Inject(JobPod("batch", 1, nodes_[0], 2));
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kSuspend), 0);
  ExpectClean();
}

TEST_F(PodSkew, AMoveIsTriedOntoANodeWhosePodsHaveAntiAffinity) {
  nodes_ = AddNodes(fleet_, WithPendingEvent(GpuNode("")), 1);
  nodes_.push_back(AddNodes(fleet_, GpuNode(""), 1)[0]);
  AddDeployment(fleet_, "a", nodes_, 2);
  Add(fleet_, MaxUnavailable("a", 1));
  Pod anti_affinity_pod = DeploymentPod("picky", "picky-0", nodes_[1], 1);
  anti_affinity_pod.constrained = anti_affinity_pod.repels = true;
  Add(fleet_, anti_affinity_pod);
  Start();
  Inject(DeploymentPod("a", "a-1", nodes_[0], 2));
  EXPECT_TRUE(RunPlan().ok());
  ExpectClean();
}

TEST_F(PodSkew, RebalancesAnOverBudgetNodeBeforeRequestingTheSurge) {
  Add(fleet_, MaxUnavailable("a", 1));
  StartSurge();
  CallBefore(Action::kUpgradePool, [&] {
    EXPECT_EQ(CountActions(Action::kEvict), 1);
    EXPECT_FALSE(node(nodes_[0]).cordoned);
  });
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kUpgradePool), 3);
  ExpectClean();
}

TEST_F(PodSkew, TheAttemptLimitSurvivesARestartAndResetsAfterAStall) {
  Add(fleet_, MaxUnavailable("a", 1));
  StartSurge();
  // After each attempt, the pod that moved is back on the first node.
  intercept_ = [&](const Action& action) -> std::optional<v1::ActionResult> {
    if (!action.has_release()) return std::nullopt;
    const Fleet& fleet = simulator_->fleet();
    for (const PodId id : fleet.pods()) {
      Pod pod = fleet.pod(id);
      if (!pod.name.contains("-sim") || pod.node == nodes_[0]) continue;
      pod.node = nodes_[0];
      Inject(pod);
    }
    return std::nullopt;
  };
  options_.stop = [&] { return CountActions(Action::kEvict) > 0; };
  // Restarts after each eviction, and returns their number until the run ends.
  const auto count_attempts = [&] {
    int count = 0;
    for (; count < 10; ++count) {
      applied_actions_.clear();
      if (RunPlan().state() != v1::RUN_UNFINISHED) break;
    }
    return count;
  };
  EXPECT_EQ(count_attempts(), 4);
  EXPECT_EQ(count_attempts(), 4);
}

TEST_F(PodSkew, RebalancingKeepsAFloorThatGkeDoesNotEnforce) {
  policy_.add_floors()->add_labels("app");
  policy_.mutable_floors(0)->set_keep(2);
  StartSurge();
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kEvict), 1);
  ExpectClean();
}

TEST_F(PodSkew, AStoppedRunListsItsSteeringCordonsAndAnAbortRemovesThem) {
  Add(fleet_, MaxUnavailable("a", 1));
  StartSurge();
  EXPECT_THAT(RunUntil(Action::kEvict).held().cordoned_nodes(),
              ElementsAre(nodes_[0], nodes_[2]));
  AbortRun();
  EXPECT_EQ(CountActions(Action::kUpgradePool), 0);
  ExpectClean();
}

TEST_F(PodSkew, RebalancingCallsNoHookAndCordonsAgainAfterAnExternalUncordon) {
  Add(fleet_, MaxUnavailable("a", 1));
  StartSurge();
  CountHooks();
  CallBefore(Action::kEvict, [&] {
    Edit(nodes_[0], [](Node& node) { node.cordoned = false; });
  });
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_GE(CountActions(Action::kCordon), 2);
  EXPECT_EQ(hooks_, CountActions(Action::kUpgradePool));
}

TEST_F(PodSkew, ARevisedPlanWithoutThePoolEndsItsRebalanceAndNeverUpgradesIt) {
  Add(fleet_, MaxUnavailable("a", 1));
  AddNodes(fleet_, CpuNode(""), 1);
  StartSurge();
  RunUntil(Action::kEvict);
  request_.mutable_selection()->add_pools("cpu");
  plan_ = MakePlan(fleet_, request_).value();
  RunPlan();
  EXPECT_EQ(node(nodes_[0]).version, kVersion);
  ExpectClean();
}

TEST_F(PodSkew, AFailedRebalanceBlocksNoOtherPool) {
  Add(fleet_, MaxUnavailable("a", 1));
  const Names others = AddNodes(fleet_, GpuNode("", "other"), 1);
  AddDeployment(fleet_, "b", others);
  StartSurge();
  // The other pool is admitted only after the rebalance has failed.
  Edit(others[0], [](Node& node) { node.held_by = "another"; });
  intercept_ = [&](const Action& action) -> std::optional<v1::ActionResult> {
    if (!action.has_evict()) return std::nullopt;
    Edit(others[0], [](Node& node) { node.held_by.clear(); });
    return MakeResult(v1::ActionResult::REFUSED);
  };
  EXPECT_THAT(
      GetOutcomes(RunPlan()),
      testing::UnorderedElementsAre(v1::Unit::FAILED, v1::Unit::SUCCEEDED));
}

TEST_F(PodSkew, NoPodMovesIfItWouldPutAnotherNodeOverBudget) {
  Add(fleet_, MaxUnavailable("a", 1));
  StartSurge();
  Inject(DeploymentPod("b", "b-0", nodes_[1], 8));
  EXPECT_FALSE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kEvict), 0);
}

TEST_F(PodSkew, WithNoFreeCapacityNoPodIsEvictedAndNoSurgeBegins) {
  Add(fleet_, MaxUnavailable("a", 1));
  StartSurge();
  Inject(DeploymentPod("b", "b-0", nodes_[1], 8));
  Inject(DeploymentPod("c", "c-0", nodes_[2], 4));
  EXPECT_THAT(RunPlan().summary(), HasSubstr("may take 2 from PDB default/a"));
  EXPECT_EQ(CountActions(Action::kEvict) + CountActions(Action::kUpgradePool),
            0);
  ExpectClean();
}

TEST_F(PodSkew, TheDrainForAFixedEventStartsEarlierForEachAddedPod) {
  Node fixed = WithPendingEvent(GpuNode(""), kNow + absl::Hours(24));
  fixed.maintenance->can_reschedule = false;
  nodes_ = AddNodes(fleet_, fixed, 1);
  nodes_.append_range(AddNodes(fleet_, GpuNode(""), 2));
  AddDeployment(fleet_, "a", nodes_, 2);
  *policy_.mutable_durations()->mutable_warm_up() = ToProto(absl::Minutes(20));
  Start();
  for (const char* name : {"a-1", "a-2"})
    Inject(DeploymentPod("a", name, nodes_[0], 2));
  EXPECT_TRUE(RunPlan().ok());
  ExpectClean();
}

// Two nodes to surge, with a pod each of a model that may lose one.
class SkewDuringSurge : public SimulationTest {
 protected:
  void SetUp() override {
    model_.hardware.reservation = "r";
    AddDeployment(fleet_, "a", AddNodes(fleet_, model_, 2), 2);
    policy_.set_upgrade_to(kTarget);
  }

  void ExpectOneKeptServing() {
    Start();
    EXPECT_TRUE(RunPlan().ok());
    EXPECT_EQ(simulator_->Audit().availability(0).lowest_available(), 1);
    ExpectClean();
  }

  Node model_ = GpuNode("");
};

TEST_F(SkewDuringSurge, PodsScheduledOnAnOldNodeMoveBeforeTheNextRound) {
  ExpectOneKeptServing();
}

TEST_F(SkewDuringSurge, PodsAlsoMoveUnderAMinimumThatCountsTerminatingPods) {
  Add(fleet_, MinAvailable("a", 1));
  *policy_.mutable_durations()->mutable_warm_up() = ToProto(absl::Minutes(65));
  ExpectOneKeptServing();
}

// The same under a floor, which only the runner enforces, with an empty third
// node.
class SkewUnderAFloor : public SkewDuringSurge {
 protected:
  void SetUp() override {
    SkewDuringSurge::SetUp();
    AddNodes(fleet_, model_, 1);
    policy_.add_floors()->add_labels("app");
    policy_.mutable_floors(0)->set_keep(1);
    Start();
  }

  void ColocatePods() { Inject(DeploymentPod("a", "a-1", "gpu-000", 2)); }
};

TEST_F(SkewUnderAFloor, AMissingNodeIsNoSignThatTheSurgeHasBegun) {
  RunUntil(Action::kSetSurge);
  Inject(Removal{"Node", "", "gpu-002"});
  ColocatePods();
  EXPECT_TRUE(RunPlan().ok());
  ExpectClean();
}

TEST_F(SkewUnderAFloor, ARequestWithNoResponseIsNoSignThatTheSurgeHasBegun) {
  bool lost = false;
  intercept_ = [&](const Action& action) -> std::optional<v1::ActionResult> {
    if (!action.has_upgrade_pool() || std::exchange(lost, true))
      return std::nullopt;
    ColocatePods();
    return MakeResult(v1::ActionResult::UNKNOWN);
  };
  EXPECT_TRUE(RunPlan().ok());
  ExpectClean();
}

TEST_F(SkewUnderAFloor, NewNodesOfAFailedSurgeAreNoSignThatTheNextHasBegun) {
  StubOutcome(Action::kUpgradePool, v1::ActionResult::UNKNOWN);
  RunUntil(Action::kUpgradePool);
  intercept_ = nullptr;
  Inject(Removal{"Node", "", "gpu-002"});
  model_.name = "gpu-new";
  model_.version = kTarget;
  Inject(model_);
  ColocatePods();
  EXPECT_TRUE(RunPlan().ok());
  ExpectClean();
}

TEST_F(SkewDuringSurge, AnExternalCordonDoesNotPreventTheMove) {
  model_.version = kTarget;
  model_.cordoned = true;
  AddDeployment(fleet_, "z", AddNodes(fleet_, model_, 1), 2);
  ExpectOneKeptServing();
}

TEST_F(PodSkew, ASurgeIsRequeuedIfPodsColocateBetweenAdmissionAndRequest) {
  nodes_ = AddNodes(fleet_, GpuNode(""), 3);
  AddDeployment(fleet_, "a", nodes_, 4);
  policy_.add_floors()->add_labels("app");
  policy_.mutable_floors(0)->set_keep(2);
  policy_.set_upgrade_to(kTarget);
  Start();
  RunUntil(Action::kSetSurge);
  Inject(DeploymentPod("a", "a-1", nodes_[0], 4));
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kEvict), 1);
  EXPECT_EQ(CountActions(Action::kUpgradePool), 3);
  ExpectClean();
}

// Two full nodes, of which the first is due. Each had a pod of "a", whose PDB
// allows one, until both moved to the first node and other pods filled the
// second.
class Exchange : public SimulationTest {
 protected:
  void SetUp() override {
    nodes_ = {AddNodes(fleet_, WithPendingEvent(GpuNode("")), 1)[0],
              AddNodes(fleet_, GpuNode(""), 1)[0]};
    AddDeployment(fleet_, "a", nodes_, 4);
    Add(fleet_, MaxUnavailable("a", 1));
  }

  void StartWithServing() {
    AddDeployment(fleet_, "b", nodes_, 4);
    Add(fleet_, MaxUnavailable("b", 1));
    Start();
    Inject(DeploymentPod("a", "a-1", nodes_[0], 4));
    Inject(DeploymentPod("b", "b-0", nodes_[1], 4));
  }

  void ExpectNothingStopped() {
    EXPECT_THAT(RunPlan().summary(), HasSubstr("PDB default/a allows 1"));
    EXPECT_EQ(CountActions(Action::kEvict) + CountActions(Action::kSuspend), 0);
    ExpectClean();
  }

  Names nodes_;
};

TEST_F(Exchange, TwoPodsSwapNodesWhereNoCapacityIsFree) {
  StartWithServing();
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kEvict), 4);
  ExpectClean();
}

TEST_F(PodSkew, AJobsPodIsMovedOnlyAfterTheHook) {
  nodes_ = AddNodes(fleet_, GpuNode(""), 2);
  AddJob(fleet_, "batch", nodes_, 4);
  Add(fleet_, MinAvailable("batch", 1));
  policy_.set_independent_pods("app=batch");
  policy_.set_strategy(v1::ROLLING);
  policy_.set_upgrade_to(kTarget);
  Start();
  Inject(JobPod("batch", 1, nodes_[0], 4));
  CountHooks();
  CallBefore(Action::kEvict, [&] { EXPECT_EQ(hooks_, 1); });
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_GE(CountActions(Action::kEvict), 1);
}

TEST_F(Exchange, ResumesAfterACrashAtEitherEviction) {
  StartWithServing();
  RunUntil(Action::kEvict);
  RunUntil(Action::kEvict);
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kEvict), 4);
  ExpectClean();
}

TEST_F(Exchange, TakesNoPodOffANodeThatThePolicySkips) {
  policy_.add_skip_nodes(nodes_[1]);
  StartWithServing();
  ExpectNothingStopped();
}

TEST_F(Exchange, StopsNoWorkloadThatThePlanLeavesAlone) {
  AddDeployment(fleet_, "b", {nodes_[1]}, 4);
  Start();
  Inject(DeploymentPod("a", "a-1", nodes_[0], 4));
  Inject(DeploymentPod("c", "c-0", nodes_[1], 4));
  ExpectNothingStopped();
}

TEST_F(Exchange, StopsNoTrainingJobToFreeCapacity) {
  AddJob(fleet_, "train", nodes_, 4);
  Start();
  Inject(DeploymentPod("a", "a-1", nodes_[0], 4));
  Inject(JobPod("train", 0, nodes_[1], 4));
  ExpectNothingStopped();
}

TEST_F(PodSkew, AJobThatASurgeStopsFreesCapacityAfterItsHookAndStopsOnce) {
  nodes_ = AddNodes(fleet_, GpuNode(""), 2);
  AddDeployment(fleet_, "a", nodes_, 4);
  AddJob(fleet_, "train", nodes_, 4);
  Add(fleet_, MaxUnavailable("a", 1));
  policy_.set_upgrade_to(kTarget);
  Start();
  Inject(DeploymentPod("a", "a-1", nodes_[0], 4));
  Inject(JobPod("train", 0, nodes_[1], 4));
  CountHooks();
  CallBefore(Action::kSuspend, [&] { EXPECT_EQ(hooks_, 1); });
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kSuspend), 1);
  EXPECT_EQ(CountActions(Action::kResume), 1);
  ExpectClean();
}

TEST_F(PodSkew, SmallPodsMoveForALargePendingPodThatExhaustsABudget) {
  const Names due = AddNodes(fleet_, WithPendingEvent(GpuNode("")), 2);
  nodes_ = AddNodes(fleet_, GpuNode(""), 3);
  AddDeployment(fleet_, "large", {due[0], nodes_[0]});
  AddDeployment(fleet_, "small", {due[1], nodes_[1]}, 4);
  AddDeployment(fleet_, "other", {due[1], nodes_[1], nodes_[2], nodes_[2]}, 4);
  Add(fleet_, MaxUnavailable("large", 1));
  Add(fleet_, MaxUnavailable("small", 2));
  Start();
  // The small pods occupy a large pod's node, and leave two nodes half free.
  for (const char* name : {"small-0", "small-1"})
    Inject(DeploymentPod("small", name, nodes_[0], 4));
  Inject(DeploymentPod("large", "large-1", ""));
  const v1::RunReport report = RunPlan();
  EXPECT_TRUE(report.ok()) << report.summary();
  ExpectClean();
}

}  // namespace
}  // namespace hostwave::test
