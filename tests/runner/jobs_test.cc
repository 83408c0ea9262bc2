// How a suspended job counts against floors that it shares with other pods.

#include "fixtures/simulation_fixture.h"

namespace hostwave::test {
namespace {

using v1::Action;

class SharedFloor : public SimulationTest {
 protected:
  // Over every pod in the namespace.
  v1::Floor& AddFloor() {
    for (const PodId id : fleet_.pods()) {
      Pod pod = fleet_.pod(id);
      pod.labels = pod.labels.With("model", "m");
      Add(fleet_, std::move(pod));
    }
    v1::Floor& floor = *policy_.add_floors();
    floor.add_labels("model");
    return floor;
  }
};

TEST_F(SharedFloor, AJobIsNotSuspendedWithBudgetThatTheDrainStillNeeds) {
  const Names due = AddNodes(fleet_, WithPendingEvent(GpuNode("")), 1);
  const Names other_nodes = AddNodes(fleet_, GpuNode(""), 1);
  AddJob(fleet_, "batch", {due[0], other_nodes[0]}, 4);
  AddDeployment(fleet_, "llama", {due[0], other_nodes[0]}, 4);
  policy_.set_independent_pods("app=batch");
  AddFloor().set_keep(2);
  Start();
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kSuspend), 0);
  ExpectClean();
}

TEST_F(SharedFloor, APercentageCountsAJobThatIsKeptSuspendedBetweenUnits) {
  const Names nodes = AddNodes(fleet_, WithPendingEvent(GpuNode("")), 2);
  AddJob(fleet_, "train", nodes, 2);
  AddDeployment(fleet_, "llama", nodes, 2);
  policy_.set_batch_size(1);
  AddFloor().set_keep_percent(33);
  Start();
  RunUntil(Action::kStartMaintenance);
  // Of four replicas two must stay, and of three only one.
  Pod extra_pod = DeploymentPod("llama", "llama-2", nodes[1], 2);
  extra_pod.labels = extra_pod.labels.With("model", "m");
  Inject(extra_pod);
  RunPlan();
  ExpectClean();
}

TEST_F(SharedFloor, APercentageCountsATerminatingGang) {
  AddDeployment(fleet_, "web",
                AddNodes(fleet_, WithPendingEvent(GpuNode("", "serve")), 4));
  AddJob(fleet_, "train", AddNodes(fleet_, GpuNode(""), 2));
  for (const PodId id : std::vector(std::from_range, fleet_.pods())) {
    Pod pod = fleet_.pod(id);
    pod.labels = pod.labels.With("model", "llama");
    Add(fleet_, pod);
  }
  // It keeps 3 of 5 replicas, but only 2 of 4.
  policy_.add_floors()->add_labels("model");
  policy_.mutable_floors(0)->set_keep_percent(50);
  Start();
  for (const char* name : {"train-0", "train-1"}) {
    Pod pod = fleet_.pod(*fleet_.FindPod("default", name));
    pod.terminating = true;
    Inject(pod);
  }
  RunUntil(v1::Action::kStartMaintenance);
  EXPECT_EQ(CountActions(v1::Action::kEvict), 1);
  EXPECT_THAT(simulator_->Audit().broken_budgets(), testing::IsEmpty());
}

// A floor of 50% keeps 3 of 5 replicas, but only 2 of 4: a training gang, which
// the upgrade suspends, two serving pods on its old nodes, and two other pods.
class FloorWithSuspendedJob : public SharedFloor {
 protected:
  void SetUp() override {
    Node node_template = GpuNode("");
    node_template.hardware.reservation = "racks";
    const Names old_nodes = AddNodes(fleet_, node_template, 2);
    AddJob(fleet_, "train", old_nodes, 4);
    AddDeployment(fleet_, "web", old_nodes, 0);
    Add(fleet_, CpuNode("cpu-0"));
    AddDeployment(fleet_, "api", {"cpu-0"}, 0);
    AddJob(fleet_, "batch", {"cpu-0"}, 0);
    AddFloor().set_keep_percent(50);
    request_.mutable_selection()->add_pools("gpu");
    policy_.set_strategy(v1::ROLLING);
    policy_.set_upgrade_to("1.34.1-gke.200");
    Start();
  }
};

TEST_F(FloorWithSuspendedJob, CountsAPodThatIsTerminatingBetweenRounds) {
  CallBefore(Action::kCancelOperation, [&] {
    Pod pod = fleet_.pod(*fleet_.FindPod("default", "batch-0"));
    pod.terminating = true;
    Inject(pod);
  });
  RunPlan();
  EXPECT_THAT(simulator_->Audit().broken_budgets(), testing::IsEmpty());
}

}  // namespace
}  // namespace hostwave::test
