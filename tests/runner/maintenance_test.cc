#include "base/times.h"
#include "fixtures/simulation_fixture.h"
#include "hostwave/plan.h"

namespace hostwave::test {
namespace {

using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using v1::Action;
using v1::ActionResult;
using v1::Unit;

class Maintenance : public SimulationTest {
 protected:
  void AddFloor(int keep) {
    policy_.add_floors()->add_labels("app");
    policy_.mutable_floors(0)->set_keep(keep);
  }
};

TEST_F(Maintenance, TakesEveryHostSeveralAtATimeWithinThePdb) {
  const Names nodes = AddService(12, 3);
  Start();
  const v1::RunReport report = RunPlan();
  EXPECT_TRUE(report.ok()) << report.summary();
  EXPECT_EQ(CountActions(Action::kStartMaintenance), 12);
  for (const std::string& name : nodes) EXPECT_FALSE(node(name).maintenance);
  EXPECT_EQ(report.audit().availability().at(0).lowest_available(), 9);
  EXPECT_EQ(simulator_->Audit().availability().at(0).lowest_available(), 9);
  ExpectClean();
}

TEST_F(Maintenance, StartsAUnitAsSoonAsAnyOtherIsBack) {
  AddService(8, 4);
  Start();
  RunPlan();
  EXPECT_LT(GetActions(Action::kCordon).at(4).time,
            GetActions(Action::kRelease).at(3).time);
}

TEST_F(Maintenance, HandlesALabelThatStaysToTheEnd) {
  AddService(4, 2);
  simulation_.label_vanishes_early = false;
  Start();
  EXPECT_TRUE(RunPlan().ok());
  ExpectClean();
}

TEST_F(Maintenance, ANodeWithNoBootIdOrTimesIsBackOnceItWasSeenDown) {
  AddService(2, 1);
  Start();
  edit_observation_ = [](Observation& observation) {
    ForEach<Node>(observation, [](Node& node) {
      node.boot_id.clear();
      node.ready_changed = absl::InfinitePast();
    });
  };
  EXPECT_THAT(GetOutcomes(RunPlan()), Each(Unit::SUCCEEDED));
  ExpectClean();
}

TEST_F(Maintenance, KeepsAnAdministratorsCordon) {
  const Names nodes = AddService(4, 2);
  Start();
  Edit(nodes[3], [](Node& node) { node.cordoned = true; });
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_TRUE(node(nodes[3]).cordoned);
  EXPECT_FALSE(node(nodes[0]).cordoned);
}

TEST_F(Maintenance, TakesANodeThatOthersCordonedLastSinceItsPodsCannotReturn) {
  const Names nodes = AddService(4, 1);
  Start();
  Edit(nodes[0], [](Node& node) { node.cordoned = true; });
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(GetActions(Action::kCordon).back().action.cordon().name(),
            nodes[0]);
}

TEST_F(Maintenance, AResumeDoesNotShrinkAPercentageByTheJobsThatAreStopped) {
  const Names nodes = AddNodes(fleet_, WithPendingEvent(GpuNode("")), 3);
  for (const std::string& name : nodes) {
    Pod pod = JobPod(name, 0, name);
    pod.labels = pod.labels.With("team", "a");
    Add(fleet_, pod);
  }
  policy_.add_floors()->add_labels("team");
  policy_.mutable_floors(0)->set_keep_percent(50);
  Start();
  RunUntil(Action::kStartMaintenance);
  EXPECT_TRUE(RunPlan().ok());
  ExpectClean();
}

class SimultaneousReturn : public Maintenance {
 protected:
  // Between the releases of two nodes, with a scheduler that binds nothing.
  absl::Duration MeasureReleaseInterval(int gpus) {
    AddService(1, 1);
    const Names other =
        AddNodes(fleet_, WithPendingEvent(GpuNode("", "serve")), 1);
    AddDeployment(fleet_, "other", Names(8 / gpus, other[0]), gpus);
    Add(fleet_, MaxUnavailable("other", 8));
    simulation_.longest_outage = simulation_.shortest_outage;
    Start();
    edit_observation_ = [](Observation& observation) {
      ForEach<Pod>(observation, [](Pod& pod) {
        if (!pod.ready && !pod.terminating) pod.node.clear();
      });
    };
    EXPECT_TRUE(RunPlan().ok());
    const auto releases = GetActions(Action::kRelease);
    return releases.at(1).time - releases.at(0).time;
  }
};

TEST_F(SimultaneousReturn, ANodeGetsTimeToFillWhilePodsOfMixedSizesWait) {
  EXPECT_EQ(MeasureReleaseInterval(2), absl::Seconds(10));
}

TEST_F(SimultaneousReturn, NodesAreUncordonedTogetherForPodsOfOneSize) {
  EXPECT_EQ(MeasureReleaseInterval(8), absl::ZeroDuration());
}

TEST_F(Maintenance, CordonsAgainAfterAnExternalUncordon) {
  const Names nodes = AddService(1, 1);
  Start();
  CallBefore(Action::kEvict, [&] {
    Edit(nodes[0], [](Node& node) { node.cordoned = false; });
  });
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kCordon), 2);
  ExpectClean();
}

TEST_F(Maintenance, NeverSuspendsALooseJobPastItsFloor) {
  AddJob(fleet_, "shards", AddNodes(fleet_, WithPendingEvent(GpuNode("")), 4));
  policy_.set_independent_pods("app=shards");
  AddFloor(3);
  Start();
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kSuspend), 0);
  ExpectClean();
}

TEST_F(Maintenance, NeverLabelsAnAssumedNodeThatHasNoEvent) {
  AddNodes(fleet_, GpuNode(""), 3);
  policy_.set_assume_pending(true);
  Start();
  EXPECT_THAT(GetOutcomes(Simulate(fleet_, plan_).value()),
              Each(Unit::SUCCEEDED));
  simulator_ = Simulator::Create(fleet_, {}).value();
  EXPECT_THAT(GetOutcomes(RunPlan()), Each(Unit::NOTHING_PENDING));
  EXPECT_THAT(applied_actions_, IsEmpty());
}

TEST_F(Maintenance, AnEventCancelledDuringTheDrainIsNotTriggered) {
  const Names nodes = AddService(1, 1);
  Start();
  CallBefore(Action::kEvict, [&] {
    Edit(nodes[0], [](Node& node) { node.maintenance.reset(); });
  });
  EXPECT_THAT(GetOutcomes(RunPlan()), ElementsAre(Unit::CANCELLED));
  EXPECT_EQ(CountActions(Action::kStartMaintenance), 0);
  ExpectClean();
}

TEST_F(Maintenance,
       ATriggeredNodeThatShowsNoSignIsNeitherReleasedNorTriggeredAgain) {
  AddService(1, 1);
  Start();
  edit_observation_ = [](Observation& observation) {
    ForEach<Node>(observation, [](Node& node) {
      if (node.maintenance_active) node.maintenance.reset();
      node.maintenance_active = false;
    });
  };
  RunUntil(Action::kStartMaintenance);
  AdvanceTime(absl::Minutes(5));
  EXPECT_THAT(GetOutcomes(RunPlan()), ElementsAre(Unit::SUCCEEDED));
  EXPECT_EQ(CountActions(Action::kStartMaintenance), 1);
  EXPECT_EQ(simulator_->Audit().pods_killed(), 0);
}

TEST_F(Maintenance, ATriggerWithUnknownOutcomeIsRetriedWithTheSameId) {
  AddService(1, 1);
  Start();
  StubOutcome(Action::kStartMaintenance, ActionResult::UNKNOWN);
  RunUntil(Action::kStartMaintenance);
  intercept_ = nullptr;
  EXPECT_TRUE(RunPlan().ok());
  const auto triggers = GetActions(Action::kStartMaintenance);
  EXPECT_EQ(triggers.at(0).action.id(), triggers.at(1).action.id());
}

TEST_F(Maintenance, AFinishedRunReplaysNothingOntoANewEvent) {
  const Names nodes = AddService(2, 1);
  Start();
  RunPlan();
  Inject(WithPendingEvent(node(nodes[0])));
  applied_actions_.clear();
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_THAT(applied_actions_, IsEmpty());
}

TEST_F(Maintenance, ADeadHostHoldsItsBudgetAndTheRunResumesOnceItIsBack) {
  AddService(3, 1);
  simulation_.faults.dead_host = 1;
  Start();
  const v1::RunReport report = RunPlan();
  EXPECT_EQ(report.state(), v1::RUN_FAILED);
  EXPECT_THAT(report.summary(), HasSubstr("is not Ready after 12h"));
  EXPECT_EQ(report.held().cordoned_nodes_size(), 1);
  EXPECT_THAT(report.held().marked_nodes(), IsEmpty());
  EXPECT_EQ(CountActions(Action::kCordon), 1);
  simulator_->Heal();
  EXPECT_TRUE(RunPlan().ok());
  ExpectClean();
}

TEST_F(Maintenance, TheBreakerStopsNewUnits) {
  AddService(8, 8);
  policy_.set_batch_size(4);
  policy_.mutable_run()->set_max_failures(1);
  Start();
  options_.after_return = [](const HookCall& call) {
    return call.nodes[0] == "serve-000" ? absl::InternalError("bad GPU")
                                        : absl::OkStatus();
  };
  simulation_.longest_outage = simulation_.shortest_outage;
  simulator_ = Simulator::Create(fleet_, plan_, simulation_).value();
  const v1::RunReport report = RunPlan();
  EXPECT_THAT(report.summary(), HasSubstr("no unit starts after 1 failure"));
  EXPECT_THAT(report.held().cordoned_nodes(), ElementsAre("serve-000"));
  EXPECT_GT(report.units_waiting(), 0);
}

TEST_F(Maintenance, ADrainThatCannotEndFailsAloneAndNamesItsPods) {
  AddService(3, 2);
  Start();
  intercept_ = [](const Action& action) {
    return action.evict().name() == "llama-0"
               ? std::optional(MakeResult(ActionResult::RETRY))
               : std::nullopt;
  };
  const v1::RunReport report = RunPlan();
  EXPECT_THAT(report.summary(), HasSubstr("has not stopped default/llama-0"));
  EXPECT_EQ(report.units_done(), 2);
  EXPECT_EQ(CountActions(Action::kStartMaintenance), 2);
}

TEST_F(Maintenance, AwaitsTheGracePeriodAndLeavesDaemonSetsAndFinishedPods) {
  const Names nodes = AddNodes(fleet_, WithPendingEvent(GpuNode("")), 1);
  Pod slow = DeploymentPod("slow", "slow-0", nodes[0]);
  slow.uid = "uid-of-slow";
  slow.grace_period = absl::Hours(2);
  Add(fleet_, slow);
  Pod finished = BarePod("finished", nodes[0]);
  finished.phase = PodPhase::kSucceeded;
  Add(fleet_, finished);
  Start();
  EXPECT_TRUE(RunPlan().ok());
  ASSERT_EQ(CountActions(Action::kEvict), 1);
  EXPECT_EQ(GetActions(Action::kEvict)[0].action.evict().uid(), "uid-of-slow");
  EXPECT_EQ(GetActions(Action::kStartMaintenance).at(0).time,
            kNow + absl::Hours(2));
}

TEST_F(Maintenance, DoesNotFollowAStatefulSetsPodToItsNewNode) {
  const Names nodes = AddNodes(fleet_, WithPendingEvent(GpuNode("")), 1);
  AddNodes(fleet_, GpuNode(""), 1);
  Pod pod = DeploymentPod("db", "db-0", nodes[0]);
  pod.controller = {"apps/v1", "StatefulSet", "db"};
  Add(fleet_, pod);
  simulation_.faults.lost_reply = 0.5;
  Start();
  EXPECT_TRUE(RunPlan().ok());
  for (const AppliedAction& applied : GetActions(Action::kEvict))
    EXPECT_EQ(applied.action.evict().uid(), pod.uid);
  EXPECT_EQ(simulator_->fleet()
                .pod(*simulator_->fleet().FindPod("default", "db-0"))
                .node,
            "gpu-001");
}

TEST_F(Maintenance, EvictsCpuPodsFirstAndMovesOneAtATime) {
  const Names nodes = AddNodes(fleet_, WithPendingEvent(GpuNode("")), 1);
  const Names empty_nodes = AddNodes(fleet_, GpuNode(""), 1);
  AddDeployment(fleet_, "a", {nodes[0], nodes[0], nodes[0], empty_nodes[0]}, 2);
  AddDeployment(fleet_, "dns", {nodes[0]}, 0);
  AddFloor(3);
  policy_.mutable_floors(0)->set_selector("app=a");
  Start();
  EXPECT_TRUE(RunPlan().ok());
  const auto evictions = GetActions(Action::kEvict);
  ASSERT_EQ(evictions.size(), 4);
  EXPECT_EQ(evictions[0].action.evict().name(), "dns-0");
  EXPECT_LT(evictions[1].time, evictions[2].time);
  ExpectClean();
}

TEST_F(Maintenance, StopsAsNotOkWhenBrokenPodsExhaustTheBudget) {
  const Names nodes = AddService(3, 1);
  Start();
  for (const char* name : {"llama-0", "llama-1"}) {
    Pod pod = fleet_.pod(*fleet_.FindPod("default", name));
    pod.ready = false;
    Inject(pod);
  }
  const v1::RunReport report = RunPlan();
  EXPECT_THAT(report.summary(), HasSubstr("nothing could start for 2h"));
  EXPECT_THAT(report.summary(), HasSubstr("llama"));
  EXPECT_EQ(CountActions(Action::kCordon), 0);
  ExpectClean();
}

TEST_F(Maintenance, AStallNamesThePodThatHasNoNode) {
  const Names nodes = AddService(3, 1);
  Start();
  for (const std::string& name : nodes) {
    Edit(name, [](Node& node) { node.cordoned = true; });
  }
  EXPECT_THAT(RunPlan().summary(),
              testing::ContainsRegex("; default/llama-[^ ]+ has no node"));
}

TEST_F(Maintenance, DeletesPodsOnlyUnderAnOverriddenBudget) {
  AddService(2, 0);
  policy_.add_override_budgets("default/llama");
  Start();
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_GE(CountActions(Action::kDeletePod), 2);
  ExpectClean();
}

TEST_F(Maintenance, DetectsAndCountsExternallyStartedMaintenance) {
  const Names nodes = AddService(2, 1);
  Start();
  Edit(nodes[1], [](Node& node) { node.maintenance_active = true; });
  const v1::RunReport report = RunPlan();
  EXPECT_THAT(GetOutcomes(report), Contains(Unit::DONE_BY_OTHERS));
  ASSERT_EQ(CountActions(Action::kStartMaintenance), 1);
  EXPECT_GT(GetActions(Action::kStartMaintenance)[0].time,
            kNow + absl::Minutes(35));
  ExpectClean();
}

TEST_F(Maintenance, WaitsForAHostInMaintenanceOutsideThePlan) {
  const Names nodes = AddService(3, 1);
  request_.mutable_selection()->add_nodes(nodes[0]);
  simulation_.shortest_outage = absl::Hours(4);
  Start();
  Edit(nodes[2], [](Node& node) { node.maintenance_active = true; });
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_GE(GetActions(Action::kCordon).at(0).time, kNow + absl::Hours(4));
}

TEST_F(Maintenance, DistinguishesADeletedNodeFromAReplacedOne) {
  const Names nodes = AddNodes(fleet_, WithPendingEvent(GpuNode("")), 3);
  Start();
  RunUntil(Action::kStartMaintenance);
  options_.stop = [&] { return simulator_->now() > kNow; };
  RunPlan();
  options_.stop = nullptr;
  Node successor = GpuNode("gpu-new");
  successor.created = simulator_->now();
  Inject(successor);
  for (const std::string& name : {nodes[0], nodes[1]})
    Inject(Removal{"Node", "", name});
  const v1::RunReport report = RunPlan();
  EXPECT_EQ(report.state(), v1::RUN_SUCCEEDED);
  EXPECT_THAT(GetOutcomes(report),
              testing::UnorderedElementsAre(
                  Unit::NODE_GONE, Unit::NODE_REPLACED, Unit::SUCCEEDED));
}

TEST_F(Maintenance, ANodeOfTheSameNameAndAnotherUidIsReplaced) {
  const Names nodes = AddService(1, 1);
  Start();
  edit_observation_ = [](Observation& observation) {
    ForEach<Node>(observation, [](Node& node) {
      if (node.boot_id.starts_with("sim")) node.uid = "another";
    });
  };
  EXPECT_THAT(GetOutcomes(RunPlan()), ElementsAre(Unit::NODE_REPLACED));
}

TEST_F(Maintenance, DrainsAheadOfAFixedEventAndKeepsItsBudgetFree) {
  const Names nodes = AddService(4, 1);
  Node fixed =
      WithPendingEvent(GpuNode(nodes[3], "serve"), kNow + absl::Hours(8));
  fixed.maintenance->can_reschedule = false;
  Add(fleet_, fixed);
  simulation_.shortest_outage = absl::Hours(4.5);
  Start();
  const v1::RunReport report = RunPlan();
  EXPECT_TRUE(report.ok()) << report.summary();
  EXPECT_EQ(CountActions(Action::kStartMaintenance), 3);
  EXPECT_EQ(GetActions(Action::kCordon).at(1).action.cordon().name(), nodes[3]);
  ExpectClean();
}

TEST_F(Maintenance, DrainsPartiallyForAFixedEventThatExceedsItsBudget) {
  Node fixed = WithPendingEvent(GpuNode("fixed"), kNow + absl::Hours(8));
  fixed.maintenance->can_reschedule = false;
  Add(fleet_, fixed);
  AddDeployment(fleet_, "a",
                {"fixed", AddNodes(fleet_, GpuNode("", "other"), 1)[0]}, 4);
  Add(fleet_, MaxUnavailable("a", 1));
  Start();
  for (const char* name : {"a-0", "a-1"}) {
    Pod pod = DeploymentPod("a", name, "fixed", 4);
    pod.constrained = true;
    Inject(pod);
  }
  RunPlan();
  EXPECT_LT(GetActions(Action::kEvict).at(0).time, kNow + absl::Hours(8));
  EXPECT_THAT(simulator_->Audit().broken_budgets(), IsEmpty());
}

TEST_F(Maintenance, StartsOnlyWhereTheWholeOutageFitsAWindow) {
  AddService(3, 1);
  v1::Period& night = *policy_.add_windows();
  night.set_from("20:00");
  night.set_to("02:00");
  Start();
  EXPECT_TRUE(RunPlan().ok());
  for (const AppliedAction& applied : GetActions(Action::kCordon)) {
    // The window is 6 hours long, and the runner tolerates one minute.
    const absl::Duration since_open =
        (applied.time - absl::UnixEpoch() - absl::Hours(20)) % absl::Hours(24);
    EXPECT_LE(since_open + (FromProto(plan_.tasks(0).end()) -
                            FromProto(plan_.tasks(0).start())),
              absl::Hours(6) + absl::Minutes(1));
  }
}

TEST_F(Maintenance, StallsAlthoughEachWindowClosesBeforeTheStallTimeout) {
  AddService(3, 1);
  policy_.add_windows()->set_from("00:00");
  policy_.mutable_windows(0)->set_to("06:00");
  *policy_.mutable_run()->mutable_stall_timeout() = ToProto(absl::Hours(8));
  Start();
  Inject(MaxUnavailable("llama", 0));
  options_.stop = [&] {
    return simulator_->now() > kNow + absl::Hours(24 * 20);
  };
  EXPECT_THAT(RunPlan().summary(),
              testing::HasSubstr("nothing could start for 8h"));
}

TEST_F(Maintenance, ReleasesANodeWhenItsWindowClosedDuringACrash) {
  AddService(1, 1);
  policy_.add_windows()->set_from("00:00");
  policy_.mutable_windows(0)->set_to("06:00");
  Start();
  RunUntil(Action::kEvict);
  AdvanceTime(absl::Hours(4));
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_GE(GetActions(Action::kStartMaintenance).at(0).time,
            kNow + absl::Hours(24));
  EXPECT_EQ(CountActions(Action::kRelease), 2);
}

TEST_F(Maintenance, ReportsLatenessImmediately) {
  AddService(2, 1);
  policy_.set_deadline("11h");
  simulation_.shortest_outage = absl::Hours(8);
  simulation_.longest_outage = absl::Hours(8);
  Start();
  const v1::RunReport report = RunPlan();
  EXPECT_TRUE(report.late());
  EXPECT_FALSE(report.ok());
  const auto late =
      std::ranges::find(events_, v1::RunEvent::LATE, &v1::RunEvent::kind);
  ASSERT_NE(late, events_.end());
  EXPECT_LT(FromProto(late->time()), kNow + absl::Hours(6.1));
}

TEST_F(Maintenance, NeverDrainsTheNodeThatItRunsOn) {
  const Names nodes = AddService(2, 1);
  options_.own_node = nodes[0];
  Start();
  EXPECT_THAT(RunPlan().summary(), HasSubstr("the run itself is on serve-000"));
  EXPECT_EQ(CountActions(Action::kCordon), 1);
  ExpectClean();
}

TEST_F(Maintenance, TriggersASubBlockOnceAndNeverWithForeignVms) {
  Node node_template = WithPendingEvent(GpuNode("", "nvl"));
  node_template.hardware = {
      .sub_block = "hash", .domain = "hash", .reservation = "racks"};
  node_template.labels = node_template.labels.With(
      "node.kubernetes.io/instance-type", "a4x-highgpu-4g");
  AddNodes(fleet_, node_template, 18);
  Reservation reservation{
      .name = "racks",
      .zone = kZone,
      .grouped = true,
      .sub_blocks = {{"block-1", "rack-1", "hash", 18, 18}}};
  Add(fleet_, reservation);
  Start();
  CallBefore(Action::kCordon, [&] {
    Reservation shared = reservation;
    shared.sub_blocks[0].hosts_in_use = 19;
    Inject(shared);
  });
  EXPECT_THAT(RunPlan().summary(), HasSubstr("rack-1 holds 1 VM"));
  EXPECT_EQ(CountActions(Action::kStartMaintenance), 0);
  Inject(reservation);
  EXPECT_TRUE(RunPlan().ok());
  ASSERT_EQ(CountActions(Action::kStartMaintenance), 1);
  EXPECT_EQ(GetActions(Action::kStartMaintenance)[0]
                .action.start_maintenance()
                .sub_block(),
            "rack-1");
  ExpectClean();
}

TEST_F(Maintenance, AJobWithOneFixedEventIsSuspendedOnce) {
  const Names nodes = AddNodes(fleet_, WithPendingEvent(GpuNode("")), 3);
  AddJob(fleet_, "train", nodes);
  Node fixed = WithPendingEvent(GpuNode(nodes[2]), kNow + absl::Hours(24));
  fixed.maintenance->can_reschedule = false;
  Add(fleet_, fixed);
  Start();
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kSuspend), 1);
  EXPECT_EQ(CountActions(Action::kStartMaintenance), 2);
  ExpectClean();
}

TEST_F(Maintenance, AJobIsSuspendedOnceAndResumedOnce) {
  AddJob(fleet_, "train", AddNodes(fleet_, WithPendingEvent(GpuNode("")), 4));
  Start();
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kSuspend), 1);
  EXPECT_EQ(CountActions(Action::kResume), 1);
  EXPECT_EQ(CountActions(Action::kEvict), 0);
  ExpectClean();
}

class LateJob : public SimulationTest,
                public testing::WithParamInterface<int> {};
INSTANTIATE_TEST_SUITE_P(BatchSizes, LateJob, testing::Values(1, 3, 6));

TEST_P(LateJob, ThatSpansUnitsStopsOnceUntilAllItsNodesAreBack) {
  const Names nodes = AddNodes(fleet_, WithPendingEvent(GpuNode("")), 6);
  policy_.set_strategy(v1::ROLLING);
  policy_.set_batch_size(GetParam());
  Start();
  AddJob(fleet_, "train", {nodes[0], nodes[2], nodes[5]});
  simulator_ = Simulator::Create(fleet_, plan_).value();
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kSuspend), 1);
  ASSERT_EQ(CountActions(Action::kResume), 1);
  for (const AppliedAction& applied : GetActions(Action::kCordon)) {
    if (applied.action.cordon().name() != nodes[5]) continue;
    EXPECT_LT(applied.time, GetActions(Action::kResume)[0].time);
    EXPECT_EQ(applied.time == kNow, GetParam() >= 3);
  }
  ExpectClean();
}

TEST_F(Maintenance, EvictsAJobOnlyWhereTheExecutorCannotSuspend) {
  AddJob(fleet_, "train", AddNodes(fleet_, WithPendingEvent(GpuNode("")), 2));
  Start();
  StubOutcome(Action::kSuspend, ActionResult::REFUSED);
  EXPECT_THAT(RunPlan().summary(),
              HasSubstr("cannot suspend Job default/train"));
  EXPECT_EQ(CountActions(Action::kEvict), 0);
  StubOutcome(Action::kSuspend, ActionResult::UNSUPPORTED);
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_GT(CountActions(Action::kEvict), 0);
}

TEST_F(Maintenance, WaitsForJobsUpToTheLimit) {
  AddJob(fleet_, "train", AddNodes(fleet_, WithPendingEvent(GpuNode("")), 1));
  *policy_.mutable_run()->mutable_wait_for_jobs() = ToProto(absl::Hours(3));
  Start();
  RunPlan();
  EXPECT_EQ(GetActions(Action::kCordon).at(0).time, kNow);
  EXPECT_EQ(GetActions(Action::kSuspend).at(0).time, kNow + absl::Hours(3));
}

TEST_F(Maintenance, WhenIdleTakesANodeAsItsJobEnds) {
  AddJob(fleet_, "train", AddNodes(fleet_, WithPendingEvent(GpuNode("")), 1));
  policy_.set_when_idle(true);
  Start();
  options_.on_report = [&](const v1::RunReport&) {
    if (simulator_->now() == kNow + absl::Hours(7))
      Inject(Removal{"Pod", "default", "train-0"});
  };
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(GetActions(Action::kCordon).at(0).time, kNow + absl::Hours(7));
  EXPECT_EQ(CountActions(Action::kSuspend), 0);
}

TEST_F(Maintenance, AWideUnitIsNotStarvedByNarrowOnesBehindIt) {
  const Names nodes = AddNodes(fleet_, WithPendingEvent(GpuNode("")), 8);
  Names pods = nodes;
  pods.push_back(nodes[1]);
  AddDeployment(fleet_, "a", pods, 4);
  Add(fleet_, MaxUnavailable("a", 2));
  Start();
  plan_.clear_tasks();
  for (const std::string& name : nodes) {
    v1::Task& task = *plan_.add_tasks();
    task.set_id(name);
    task.set_outage(name);
    task.set_kind(v1::Task::MAINTAIN);
    task.add_nodes(name);
  }
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(GetActions(Action::kCordon).at(1).action.cordon().name(), nodes[1]);
}

}  // namespace
}  // namespace hostwave::test
