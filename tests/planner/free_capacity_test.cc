#include <memory>
#include <string>

#include "fixtures/planner_fixture.h"

namespace hostwave::test {
namespace {

// Three nodes hold two pods each of a workload that may lose only one.
class FreeCapacity : public PlannerTest {
 protected:
  FreeCapacity() {
    const Names n = AddDue("serve", 3);
    AddDeployment(fleet_, "llama", {n[0], n[0], n[1], n[1], n[2], n[2]}, 4);
    Add(fleet_, MaxUnavailable("llama", 1));
  }

  template <typename Edit>
  void EditAllPods(Edit edit) {
    for (int i = 0; i < 6; ++i) EditPod("llama-" + std::to_string(i), edit);
  }
};

TEST_F(FreeCapacity, PodsBlockWithoutFreeCapacity) {
  const v1::Plan plan = Plan();
  EXPECT_EQ(plan.blocked_size(), 3);
  EXPECT_THAT(plan.blocked(0).fix(), HasSubstr("node with free capacity"));
}

TEST_F(FreeCapacity, OneEmptyNodeSufficesAndCompletedNodesAreReused) {
  Add(fleet_, GpuNode("spare", "serve"));
  const v1::Plan plan = Plan();
  ASSERT_TRUE(plan.ok());
  EXPECT_EQ(plan.tasks(0).moves(0).to(), "spare");
  EXPECT_EQ(FindWave(plan, plan.tasks(2).moves(0).to()), 1);
  EXPECT_EQ(plan.workloads(0).lowest_available(), 5);
  EXPECT_GT(ToHours(plan.waves(0).end()), 5.1);
}

TEST_F(FreeCapacity, AnEmptyNodeThatIsDueGoesFirst) {
  Add(fleet_, WithPendingEvent(GpuNode("spare", "serve")));
  const v1::Plan plan = Plan();
  EXPECT_TRUE(plan.ok());
  EXPECT_THAT(plan.waves(0).nodes(), ElementsAre("spare"));
}

TEST_F(FreeCapacity, MoreCapacitySavesWaves) {
  Add(fleet_, MaxUnavailable("llama", 2));
  EXPECT_EQ(Plan().waves_size(), 3);
  AddNodes(fleet_, GpuNode("", "spare"), 2);
  const v1::Plan plan = Plan();
  EXPECT_EQ(plan.waves_size(), 1);
  EXPECT_EQ(plan.lower_bound_waves(), 1);
}

TEST_F(FreeCapacity, TheCapacityOfACanaryCounts) {
  Add(fleet_, WithPendingEvent(GpuNode("spare", "serve")));
  const v1::Plan plan = Plan("{canary_nodes: 1}");
  ASSERT_TRUE(plan.ok());
  EXPECT_THAT(plan.waves(0).nodes(), ElementsAre("spare"));
}

TEST_F(FreeCapacity, ACanaryGoesAloneEvenIfItsPodsMustMoveFirst) {
  AddNodes(fleet_, GpuNode("", "spare"), 3);
  const v1::Plan plan = Plan("{canary_nodes: 1}");
  ASSERT_TRUE(plan.ok());
  EXPECT_EQ(plan.waves(0).nodes_size(), 1);
  EXPECT_THAT(plan.tasks(1).after(), ElementsAre(plan.tasks(0).id()));
  EXPECT_THAT(plan.tasks(2).after(), ElementsAre(plan.tasks(0).id()));
}

TEST_F(FreeCapacity, AnUpgradeOnlyPoolDoesNotReplaceTheCanary) {
  Node empty_node = GpuNode("", "spare");
  empty_node.version = "1.34.1-gke.200";
  AddNodes(fleet_, empty_node, 3);
  AddNodes(fleet_, GpuNode("", "idle"), 2);
  const v1::Plan plan = Plan("{canary_nodes: 1, upgrade_to: 1.34.1-gke.200}");
  EXPECT_EQ(plan.waves(0).nodes_size(), 1);
  EXPECT_EQ(plan.tasks(0).kind(), v1::Task::MAINTAIN);
}

TEST_F(FreeCapacity, ANodeThatRejectsThePodAddsNoCapacity) {
  const auto plans_with = [&](auto edit) {
    Node empty_node = GpuNode("spare", "serve");
    edit(empty_node);
    Add(fleet_, empty_node);
    return Plan().ok();
  };
  EXPECT_TRUE(plans_with([](Node&) {}));
  EXPECT_FALSE(plans_with([](Node& node) { node.cordoned = true; }));
  EXPECT_FALSE(plans_with([](Node& node) { node.ready = false; }));
  EXPECT_FALSE(
      plans_with([](Node& node) { node.taints.push_back({.key = "team"}); }));
  EXPECT_FALSE(plans_with([](Node& node) { node.allocatable.gpus = 3; }));
  EditAllPods([](Pod& pod) { pod.requests.memory_bytes = 1000; });
  EXPECT_FALSE(
      plans_with([](Node& node) { node.allocatable.memory_bytes = 999; }));
}

TEST_F(FreeCapacity, APodIsNotSentAgainstItsSelector) {
  Add(fleet_, GpuNode("spare", "other"));
  EditAllPods([](Pod& pod) {
    auto placement = std::make_shared<Placement>(*pod.placement);
    placement->node_selector = {{"cloud.google.com/gke-nodepool", "serve"}};
    pod.placement = placement;
  });
  EXPECT_FALSE(Plan().ok());
}

TEST_F(FreeCapacity, NoMoveIsAssumedUnderAffinitySpreadOrVolumeConstraints) {
  Add(fleet_, GpuNode("spare", "serve"));
  EditAllPods([](Pod& pod) { pod.constrained = true; });
  EXPECT_FALSE(Plan().ok());
}

TEST_F(FreeCapacity, ANodeWithNoPodDataIsNotTreatedAsEmpty) {
  AddDaemonSet(fleet_);
  Add(fleet_, GpuNode("spare", "serve"));
  EXPECT_FALSE(PlanWithoutDaemonSet("{}").ok());
}

// Eight nodes hold a pod of 8 GPUs each, and one of them may be down.
class ScarceCapacity : public PlannerTest {
 protected:
  ScarceCapacity() {
    AddDeployment(fleet_, "llama", AddDue("full", 8), 8);
    Add(fleet_, MaxUnavailable("llama", 1));
  }
};

TEST_F(ScarceCapacity, TheBoundNamesTheBudgetWithTheLargestCapacityDemand) {
  AddDeployment(fleet_, "gemma", AddDue("more", 7), 8);
  Add(fleet_, MaxUnavailable("gemma", 1));
  Add(fleet_, GpuNode("spare"));
  // Either would need four waves if it had exclusive use of the empty node.
  const v1::Plan plan = Plan();
  EXPECT_EQ(plan.waves_size(), 5);
  EXPECT_EQ(plan.lower_bound_waves(), 5);
  EXPECT_EQ(plan.limiting_budget(), "PDB default/llama");
}

TEST_F(ScarceCapacity, CapacityThatNoFirstWaveCanHoldIsNotCounted) {
  // Three waves would do if all six half-empty nodes could be in the first.
  AddDeployment(fleet_, "gemma", AddDue("half", 6), 4);
  Add(fleet_, MaxUnavailable("gemma", 2));
  const v1::Plan plan = Plan();
  EXPECT_EQ(plan.lower_bound_waves(), 4);
}

TEST_F(ScarceCapacity, ANodeThatIsDueSoonPrecedesThoseWithFreeCapacity) {
  AddDue("idle", 3);
  SetDue("full-005", 6);
  const v1::Plan plan = Plan();
  EXPECT_TRUE(plan.ok());
  EXPECT_EQ(plan.waves_size(), 3);
  EXPECT_EQ(FindWave(plan, "full-005"), 0);
}

TEST_F(ScarceCapacity, MovesThatTakeLongerThanWavesAreNotPlanned) {
  AddNodes(fleet_, GpuNode("", "spare"), 3);
  EXPECT_EQ(Plan().waves_size(), 2);
  const v1::Plan plan = Plan("{durations: {move: 6h}}");
  EXPECT_EQ(plan.waves_size(), 8);
  EXPECT_EQ(plan.lower_bound_waves(), 2);
}

TEST_F(ScarceCapacity, ACordonedNodeGoesLast) {
  AddDue("idle", 3);
  EditNode("full-000", [](Node& node) { node.cordoned = true; });
  const v1::Plan plan = Plan();
  EXPECT_EQ(plan.waves_size(), 3);
  EXPECT_EQ(FindWave(plan, "full-000"), 2);
}

}  // namespace
}  // namespace hostwave::test
