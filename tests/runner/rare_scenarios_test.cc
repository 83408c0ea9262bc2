// Rare sequences of events that random fault runs found, as explicit scenarios.

#include <optional>
#include <string>
#include <utility>

#include "fixtures/simulation_fixture.h"
#include "fixtures/upgrade_fixture.h"

namespace hostwave::test {
namespace {

using testing::IsEmpty;
using testing::SizeIs;
using v1::Action;
using v1::ActionResult;

class RareScenario : public UpgradeTest {
 protected:
  // Adds a floor of `keep` replicas for each value of `label`.
  void AddFloor(const std::string& label, int keep) {
    v1::Floor& floor = *policy_.add_floors();
    floor.add_labels(label);
    floor.set_keep(keep);
  }

  Pod GetPod(const std::string& name) const {
    const Fleet& fleet = simulator_->fleet();
    return fleet.pod(fleet.FindPod("default", name).value());
  }

  void SetPodReady(const std::string& name, bool ready) {
    Pod pod = GetPod(name);
    pod.ready = ready;
    Inject(std::move(pod));
  }

  void ExpectRunSucceeds() {
    const v1::RunReport report = RunPlan();
    EXPECT_TRUE(report.ok()) << report.summary();
    ExpectClean();
  }
};

TEST_F(RareScenario, AUnitThatUpgradesTwoPoolsIsSplitByPool) {
  Names nodes = AddNodes(fleet_, WithPendingEvent(GpuNode("", "a")), 2);
  nodes.append_range(AddNodes(fleet_, WithPendingEvent(GpuNode("", "b")), 2));
  AddJob(fleet_, "train", nodes);
  policy_.set_upgrade_to(kTarget);
  Start();
  for (const v1::Task& task : plan_.tasks())
    ASSERT_EQ(task.outage(), plan_.tasks(0).id());
  // A service replaces the job. Its PDB allows one pool's pods to be down.
  for (int index = 0; index < std::ssize(nodes); ++index) {
    Inject(Removal{"Pod", "default", JobPod("train", index, "").name});
    Inject(DeploymentPod("llama", "llama-" + nodes[index], nodes[index]));
  }
  Inject(MaxUnavailable("llama", 2));

  const v1::RunReport report = RunPlan();
  EXPECT_TRUE(report.ok()) << report.summary();
  ASSERT_THAT(report.units(), SizeIs(2));
  for (const v1::Unit& unit : report.units()) {
    EXPECT_THAT(unit.nodes(), SizeIs(2));
    ASSERT_THAT(unit.upgrades(), SizeIs(1));
    EXPECT_EQ(unit.upgrades(0).upgrade().pool(), unit.pool());
  }
  ExpectUpgraded("a", 2);
  ExpectUpgraded("b", 2);
}

TEST_F(RareScenario, AnEventWithNoTimeIsTriggeredAfterAFixedEventHasPassed) {
  Node fixed = WithPendingEvent(GpuNode("fixed"), kNow + absl::Hours(8));
  fixed.maintenance->can_reschedule = false;
  Add(fleet_, fixed);
  Add(fleet_, WithPendingEvent(GpuNode("untimed"), absl::InfiniteFuture()));
  AddJob(fleet_, "train", {"fixed", "untimed"});
  Start();
  ASSERT_THAT(plan_.tasks(), SizeIs(1));
  AdvanceTime(absl::Hours(24));

  const v1::RunReport report = RunPlan();
  EXPECT_EQ(report.state(), v1::RUN_SUCCEEDED) << report.summary();
  EXPECT_EQ(CountActions(Action::kStartMaintenance), 1);
  EXPECT_FALSE(node("untimed").pending());
}

TEST_F(RareScenario, AUnitIsTriggeredInABlackoutOnceGoogleStartsOneOfItsNodes) {
  const Names nodes = AddNodes(fleet_, WithPendingEvent(GpuNode("")), 2);
  AddJob(fleet_, "train", nodes);
  v1::Period& blackout = *policy_.add_blackouts();
  blackout.set_from("2027-03-01T00:00");
  blackout.set_to("2027-03-11T00:00");
  Start();
  const absl::Time event_start = kNow + absl::Hours(8);
  Edit(nodes[0], [&](Node& node) { node.maintenance->start = event_start; });

  ExpectRunSucceeds();
  EXPECT_EQ(CountActions(Action::kSuspend), 1);
  const auto triggers = GetActions(Action::kStartMaintenance);
  ASSERT_THAT(triggers, SizeIs(1));
  EXPECT_EQ(triggers[0].action.start_maintenance().nodes(0), nodes[1]);
  EXPECT_GE(triggers[0].time, event_start);
  EXPECT_LT(triggers[0].time, event_start + absl::Hours(1));
}

// GKE upgrades all hosts of a multi-host slice in one step.
TEST_F(RareScenario, PodsOnDifferentHostsOfASliceCountTogetherInASurge) {
  // With a fixed event, the slice is upgraded in service after its maintenance.
  Node fixed = WithPendingEvent(TpuNode("", "old"), kNow + absl::Hours(8));
  fixed.maintenance->can_reschedule = false;
  const Names slice = AddNodes(fleet_, fixed, 4);
  Node upgraded = TpuNode("", "new");
  upgraded.version = kTarget;
  const Names other = AddNodes(fleet_, upgraded, 4);
  AddDeployment(fleet_, "llama", {other[0], other[1], other[2]}, 4);
  AddFloor("app", 2);
  policy_.set_upgrade_to(kTarget);
  Start();
  RunUntil(Action::kRelease);
  for (const int index : {0, 1}) {
    Pod moved = GetPod("llama-" + std::to_string(index));
    moved.node = slice[index];
    Inject(std::move(moved));
  }

  const v1::RunReport report = RunPlan();
  EXPECT_TRUE(report.ok()) << report.summary();
  ASSERT_THAT(report.units(), SizeIs(2));
  EXPECT_TRUE(report.units(1).in_service());
  EXPECT_EQ(CountActions(Action::kEvict), 1);
  ExpectUpgraded("old", 4);
}

TEST_F(RareScenario,
       ABlockedDrainBetweenMaintenanceAndUpgradeReleasesItsNodes) {
  StartPool(1);
  RunUntil(Action::kStartMaintenance);
  AdvanceTime(absl::Hours(6));
  Edit("gpu-000", [](Node& node) { node.cordoned = false; });
  Inject(DeploymentPod("llama", "llama-0", "gpu-000", 0));
  Inject(MinAvailable("llama", 1));

  const v1::RunReport blocked = RunPlan();
  EXPECT_EQ(blocked.units_failed(), 0) << blocked.summary();
  EXPECT_EQ(CountUpgradedNodes(), 0);
  EXPECT_THAT(FindLeakedMarks(simulator_->fleet()), IsEmpty());

  Inject(Removal{"Pod", "default", "llama-0"});
  ExpectRunSucceeds();
  EXPECT_EQ(CountActions(Action::kStartMaintenance), 1);
  ExpectUpgraded("gpu", 1);
}

TEST_F(RareScenario, APodWhoseEvictionWasRejectedCountsInTheNextAttempt) {
  const Names nodes = {AddNodes(fleet_, WithPendingEvent(GpuNode("")), 1)[0],
                       AddNodes(fleet_, GpuNode(""), 1)[0]};
  AddDeployment(fleet_, "embed", nodes, 4);
  AddDeployment(fleet_, "llama", nodes, 4);
  AddFloor("app", 1);
  Start();
  // In the first attempt, evictions get RETRY and embed's floor blocks the
  // drain until its timeout. From the release on, only llama's floor blocks it.
  intercept_ = [this](const Action& action) -> std::optional<ActionResult> {
    if (action.has_evict() && CountActions(Action::kRelease) == 0) {
      if (CountActions(Action::kEvict) == 1) SetPodReady("embed-1", false);
      return MakeResult(ActionResult::RETRY);
    }
    if (action.has_release() && CountActions(Action::kRelease) == 1) {
      SetPodReady("embed-1", true);
      SetPodReady("llama-1", false);
    }
    return std::nullopt;
  };

  EXPECT_FALSE(RunPlan().ok());
  EXPECT_GE(CountActions(Action::kRelease), 1);
  ASSERT_EQ(CountActions(Action::kStartMaintenance), 0);
  EXPECT_THAT(simulator_->Audit().broken_budgets(), IsEmpty());

  SetPodReady("llama-1", true);
  ExpectRunSucceeds();
}

TEST_F(RareScenario, AJobIsSuspendedOnlyAfterTheMovesThatNeedItsBudget) {
  const std::string pending =
      AddNodes(fleet_, WithPendingEvent(GpuNode("")), 1)[0];
  const std::string other = AddNodes(fleet_, GpuNode(""), 1)[0];
  AddJob(fleet_, "batch", {pending}, 4);
  AddDeployment(fleet_, "llama", {pending, other}, 4);
  // One floor covers all three pods, and allows one of them to be down.
  for (const PodId id : fleet_.pods()) {
    Pod pod = fleet_.pod(id);
    pod.labels = pod.labels.With("model", "m");
    Add(fleet_, std::move(pod));
  }
  AddFloor("model", 2);
  Start();

  ExpectRunSucceeds();
  ASSERT_EQ(CountActions(Action::kEvict), 1);
  ASSERT_EQ(CountActions(Action::kSuspend), 1);
  EXPECT_LT(GetActions(Action::kEvict)[0].time,
            GetActions(Action::kSuspend)[0].time);
}

}  // namespace
}  // namespace hostwave::test
