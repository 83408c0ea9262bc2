// When a plan widens a default budget, and other conditions for an ok plan.

#include <memory>
#include <string>

#include "fixtures/planner_fixture.h"

namespace hostwave::test {
namespace {

using testing::Contains;
using testing::Property;

class DefaultBudget : public PlannerTest {
 protected:
  const Names nodes_ = AddDue("serve", 2);
};

TEST_F(DefaultBudget, IsWidenedOnlyIfTheSurplusCannotMove) {
  AddDeployment(fleet_, "llama", {nodes_[0], nodes_[0], nodes_[1], nodes_[1]},
                4);
  EXPECT_EQ(Plan().budgets(0).limit(), 2);
  EXPECT_TRUE(Plan().budgets(0).widened());
  Add(fleet_, GpuNode("spare", "serve"));
  const v1::Plan plan = Plan();
  EXPECT_TRUE(plan.ok());
  EXPECT_EQ(plan.budgets(0).limit(), 1);
  EXPECT_EQ(plan.workloads(0).floor(), 3);
}

TEST_F(DefaultBudget, IsNotWidenedForAJobsNodesOrForNodesOutsideThePlan) {
  Add(fleet_, GpuNode("other", "serve"));
  AddJob(fleet_, "train", nodes_, 4);
  AddDeployment(fleet_, "llama", {nodes_[0], nodes_[1], "other", "other"}, 4);
  const v1::Plan plan = Plan();
  EXPECT_THAT(GetWaveSizes(plan), ElementsAre(1, 1));
  EXPECT_EQ(plan.budgets(0).limit(), 1);
}

TEST_F(DefaultBudget, HoldsOverTheWorkloadsOfOneTopOwner) {
  for (const std::string& node : nodes_) {
    AddDeployment(fleet_, node, {node});
    Controller deployment =
        *fleet_.FindController("Deployment", "default", node);
    deployment.controller = {"example.com/v1", "MadeUpModel", "llm"};
    Add(fleet_, deployment);
  }
  const v1::Plan plan = Plan();
  EXPECT_THAT(GetWaveSizes(plan), ElementsAre(1, 1));
  EXPECT_THAT(plan.limiting_budget(), HasSubstr("MadeUpModel default/llm"));
}

TEST_F(DefaultBudget, IsNotWidenedForConstrainedPodsThatHaveAnEmptyNode) {
  AddDeployment(fleet_, "llama", {nodes_[0], nodes_[0]}, 4);
  for (const char* name : {"llama-0", "llama-1"})
    EditPod(name, [](Pod& pod) { pod.constrained = true; });
  const v1::Plan plan = Plan();
  ASSERT_EQ(plan.blocked_size(), 1);
  EXPECT_THAT(plan.blocked(0).fix(), HasSubstr("move its pods yourself"));
  AddJob(fleet_, "train", {nodes_[1]});
  EXPECT_TRUE(Plan().budgets(0).widened());
}

TEST_F(DefaultBudget, OfAnApplicationIsNotRaisedByItsOtherParts) {
  const Fleet before = fleet_;
  for (const int frontend_gpus : {0, 1}) {
    fleet_ = before;
    const auto add_pod = [&](Pod pod, const char* component) {
      pod.labels = pod.labels.With("app.kubernetes.io/instance", "llm");
      if (frontend_gpus > 0)
        pod.labels = pod.labels.With("component", component);
      Add(fleet_, pod);
    };
    for (const std::string& node : nodes_)
      add_pod(DeploymentPod(node, node, node), "worker");
    Add(fleet_, frontend_gpus > 0 ? GpuNode("other") : CpuNode("other"));
    for (int index = 0; index < 8; ++index) {
      add_pod(DeploymentPod("frontend", "frontend-" + std::to_string(index),
                            "other", frontend_gpus),
              "frontend");
    }
    EXPECT_THAT(GetWaveSizes(Plan()), ElementsAre(1, 1)) << frontend_gpus;
  }
}

class PlanOutcome : public DefaultBudget {};

TEST_F(PlanOutcome, AKnownKindOfAnotherApiGroupIsUnknown) {
  const Fleet before = fleet_;
  for (const char* kind : {"InferenceService", "TrainJob"}) {
    fleet_ = before;
    Pod pod = BarePod("step", nodes_[0], 8);
    pod.controller = {"example.com/v1", kind, "made-up"};
    pod.runs_once = true;
    Add(fleet_, pod);
    const v1::Plan plan = Plan();
    ASSERT_EQ(plan.blocked_size(), 1) << kind;
    EXPECT_THAT(plan.blocked(0).message(), HasSubstr("runs once"));
  }
}

TEST_F(PlanOutcome, IsNotOkIfGoogleKillsAPodOutsideTheSelection) {
  AddDeployment(fleet_, "llama", nodes_);
  selection_.add_nodes(nodes_[0]);
  SetDue(nodes_[1], 6);
  EXPECT_TRUE(Plan().ok());
  SetDue(nodes_[1], 2);
  const v1::Plan plan = Plan();
  ASSERT_EQ(plan.late_size(), 1);
  EXPECT_THAT(plan.late(0).nodes(), ElementsAre(nodes_[1]));
}

TEST_F(PlanOutcome, IsNotOkIfAnEvictedPodCouldMoveToANodeWithAnEarlierEvent) {
  AddDeployment(fleet_, "llama", {nodes_[0]});
  selection_.add_nodes(nodes_[0]);
  SetDue(nodes_[1], 2);
  EXPECT_THAT(Plan().late(0).nodes(), ElementsAre(nodes_[1]));
  EditNode(nodes_[1], [](Node& node) { node.cordoned = true; });
  EXPECT_TRUE(Plan().ok());
}

TEST_F(PlanOutcome, IsNotOkIfABudgetDependsOnPodsEndingInTime) {
  for (const std::string& node : nodes_) Add(fleet_, BarePod(node, node));
  EXPECT_TRUE(Plan("when_idle: true").ok());
  AddDeployment(fleet_, "llama", nodes_);
  const v1::Plan plan = Plan("when_idle: true");
  ASSERT_EQ(plan.late_size(), 1);
  EXPECT_THAT(plan.late(0).budget(), HasSubstr("llama"));
}

TEST_F(PlanOutcome, ACordonedNodeMayNotStrandAJobOrAWholeService) {
  EditNode(nodes_[0], [](Node& node) { node.cordoned = true; });
  AddDeployment(fleet_, "llama", {nodes_[1]});
  const Fleet before = fleet_;
  for (const auto add_workload : {AddJob, AddDeployment}) {
    fleet_ = before;
    add_workload(fleet_, "single", {nodes_[0]}, 8);
    EXPECT_EQ(Plan().blocked(0).reason(), v1::NO_CAPACITY_AFTER_RETURN);
    Add(fleet_, GpuNode("spare", "serve"));
    EXPECT_TRUE(Plan().ok());
  }
}

TEST_F(PlanOutcome, AJobNeedsCapacityForItsPodOnACordonedNodeOutsideThePlan) {
  Node cordoned = GpuNode("cordoned", "serve");
  cordoned.cordoned = true;
  Add(fleet_, cordoned);
  AddJob(fleet_, "train", {nodes_[0], "cordoned"});
  AddDeployment(fleet_, "llama", {nodes_[1]});
  const v1::Plan plan = Plan();
  ASSERT_EQ(plan.blocked_size(), 1);
  EXPECT_EQ(plan.blocked(0).reason(), v1::NO_CAPACITY_AFTER_RETURN);
  Add(fleet_, GpuNode("spare", "serve"));
  EXPECT_TRUE(Plan().ok());
}

TEST_F(PlanOutcome, AFloorDoesNotCountOnAGroupThatLacksAPod) {
  Add(fleet_, GpuNode("other", "serve"));
  const Names nodes = {nodes_[0], nodes_[0], nodes_[1], nodes_[1], "other"};
  for (int index = 0; index < std::ssize(nodes); ++index) {
    Pod pod = DeploymentPod("llama", "llama-" + std::to_string(index),
                            nodes[index], 4);
    pod.labels = pod.labels.With("leaderworkerset.sigs.k8s.io/name", "llama")
                     .With("leaderworkerset.sigs.k8s.io/group-index",
                           std::to_string(index / 2));
    pod.annotations = {{"leaderworkerset.sigs.k8s.io/size", "2"}};
    Add(fleet_, pod);
  }
  Add(fleet_, MinAvailable("llama", 2));
  const v1::Plan plan = Plan();
  ASSERT_EQ(plan.workloads_size(), 1);
  EXPECT_EQ(plan.workloads(0).lowest_available(), 1);
  EXPECT_EQ(plan.workloads(0).floor(), 1);
}

TEST_F(PlanOutcome, APodThatMustReturnToItsCordonedNodeBlocks) {
  AddDeployment(fleet_, "llama", nodes_);
  EditPod("llama-0", [](Pod& pod) {
    pod.placement = std::make_shared<Placement>(
        Placement{.tolerations = {{.op = Toleration::Op::kExists}}});
  });
  const v1::Plan plan = Plan();
  ASSERT_EQ(plan.blocked_size(), 1);
  EXPECT_EQ(plan.blocked(0).reason(), v1::TOLERATES_CORDON);
}

TEST_F(PlanOutcome, ASkipSelectorThatMatchesNothingGetsANote) {
  EXPECT_THAT(Plan("skip_selector: team=typo").notes(),
              Contains(Property(&v1::Note::text, HasSubstr("team=typo"))));
}

}  // namespace
}  // namespace hostwave::test
