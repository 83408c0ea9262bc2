#include <atomic>

#include "absl/container/flat_hash_set.h"
#include "base/times.h"
#include "fixtures/simulation_fixture.h"
#include "hostwave/plan.h"

namespace hostwave::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using v1::Action;
using v1::ActionResult;
using v1::Unit;

using DriverTest = SimulationTest;

TEST_F(DriverTest, AFailedHookHoldsItsUnitUndrainedUntilTheRunIsResumed) {
  AddService(1, 1);
  Start();
  options_.before_drain = [](const HookCall&) {
    return absl::InternalError("no checkpoint");
  };
  const v1::RunReport report = RunPlan();
  EXPECT_THAT(report.summary(), HasSubstr("no checkpoint"));
  EXPECT_THAT(report.held().cordoned_nodes(), ElementsAre("serve-000"));
  EXPECT_EQ(CountActions(Action::kEvict), 0);
  options_.before_drain = [](const HookCall&) { return absl::OkStatus(); };
  EXPECT_TRUE(RunPlan().ok());
}

TEST_F(DriverTest, HooksRunOnThreadsOncePerUnit) {
  AddService(4, 2);
  Start();
  std::atomic<int> calls = 0;
  options_.hook_threads = 2;
  options_.before_drain = options_.after_return = [&](const HookCall&) {
    ++calls;
    return absl::OkStatus();
  };
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(calls, 8);
}

TEST_F(DriverTest, AFailedGuardPreventsTheTrigger) {
  AddService(1, 1);
  Start();
  options_.guard = [](const Action&) {
    return absl::AbortedError("the lease is lost");
  };
  EXPECT_EQ(hostwave::Run(plan_, *simulator_, options_).status().message(),
            "the lease is lost");
  AdvanceTime(absl::Hours(1));
  EXPECT_TRUE(node("serve-000").pending());
}

TEST_F(DriverTest, AStoppedRunReportsHeldNodesAndItsEstimatedEnd) {
  AddService(3, 1);
  Start();
  const v1::RunReport report = RunUntil(Action::kStartMaintenance);
  EXPECT_EQ(report.held().cordoned_nodes_size(), 1);
  EXPECT_EQ(report.held().marked_nodes_size(), 2);
  EXPECT_THAT(report.irrevocable(), ElementsAre(HasSubstr("has been started")));
  EXPECT_EQ(FromProto(report.estimated_end()), FromProto(plan_.end()));
  EXPECT_EQ(MakeReport(store_.progress).held().DebugString(),
            report.held().DebugString());
}

TEST_F(DriverTest, APauseLetsUnitsInFlightEndAndStartsNoOther) {
  AddService(2, 1);
  Start();
  options_.paused = [&] {
    return simulator_->now() > kNow &&
           simulator_->now() < kNow + absl::Hours(48);
  };
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_LT(GetActions(Action::kRelease).at(0).time, kNow + absl::Hours(6));
  EXPECT_GE(GetActions(Action::kCordon).at(1).time, kNow + absl::Hours(48));
}

TEST_F(DriverTest, AbortReleasesNodesMarksAndJobsAndTheRunCanBeginAgain) {
  AddService(3, 1);
  AddJob(fleet_, "train", AddNodes(fleet_, WithPendingEvent(GpuNode("")), 2));
  Start();
  RunUntil(Action::kSuspend);
  const v1::RunReport report = AbortRun();
  EXPECT_EQ(report.state(), v1::RUN_ABORTED);
  EXPECT_EQ(report.held().ByteSizeLong(), 0);
  EXPECT_EQ(CountActions(Action::kStartMaintenance), 0);
  ExpectClean();
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kStartMaintenance), 5);
}

TEST_F(DriverTest, AbortKeepsPodsOffAHostThatIsAboutToGoDown) {
  AddService(2, 1);
  Start();
  RunUntil(Action::kStartMaintenance);
  AdvanceTime(absl::Minutes(2));
  const v1::RunReport report = AbortRun();
  EXPECT_EQ(report.held().cordoned_nodes_size(), 1);
  EXPECT_THAT(report.irrevocable(), ElementsAre(HasSubstr("has been started")));
  AdvanceTime(absl::Hours(6));
  EXPECT_THAT(AbortRun().held().cordoned_nodes(), IsEmpty());
  ExpectClean();
}

TEST_F(DriverTest, AbortWithdrawsATriggerThatNothingHasConsumed) {
  AddService(1, 1);
  Start();
  RunUntil(Action::kStartMaintenance);
  EXPECT_THAT(AbortRun().irrevocable(), IsEmpty());
  AdvanceTime(absl::Hours(1));
  EXPECT_TRUE(node("serve-000").pending());
  ExpectClean();
}

TEST_F(DriverTest, AbortKeepsPodsOffAHostWhoseTriggerWasWithdrawnTooLate) {
  AddService(1, 1);
  Start();
  RunUntil(Action::kStartMaintenance);
  StubOutcome(Action::kWithdrawMaintenance, v1::ActionResult::DONE);
  EXPECT_EQ(AbortRun().held().cordoned_nodes_size(), 1);
  AdvanceTime(absl::Hours(1));
  EXPECT_EQ(simulator_->Audit().pods_killed(), 0);
}

TEST_F(DriverTest, ACrashAtEveryWriteRepeatsNoTrigger) {
  struct FailingStore : MemoryStore {
    absl::Status Save(const v1::Progress& changes) override {
      return writes_left-- > 0 ? MemoryStore::Save(changes)
                               : absl::DataLossError("crashed");
    }
    int writes_left = 0;
  };
  AddService(3, 2);
  Start();
  int write = 0;
  for (bool crashed = true; crashed; ++write) {
    simulator_ = Simulator::Create(fleet_, plan_).value();
    FailingStore store;
    store.writes_left = write;
    crashed = !hostwave::Run(plan_, *simulator_, {.store = &store}).ok();
    store_.progress = store.progress;
    EXPECT_THAT(GetOutcomes(RunPlan()), testing::Each(v1::Unit::SUCCEEDED))
        << write;
    ExpectClean();
  }
  EXPECT_GT(write, 10);
}

TEST_F(DriverTest, CountsItsOwnActionsBeforeTheClusterShowsThem) {
  AddNodes(fleet_, WithPendingEvent(GpuNode("")), 4);
  policy_.set_batch_size(2);
  Start();
  intercept_ = [](const Action&) { return MakeResult(v1::ActionResult::DONE); };
  RunPlan();
  EXPECT_EQ(CountActions(Action::kCordon), 2);
}

TEST_F(DriverTest, ALongDisconnectionFailsNoUnit) {
  AddService(4, 2);
  Start();
  const absl::Time monday = kNow + absl::Hours(60);
  bool lost = false;
  edit_observation_ = [&](Observation& observation) {
    if (observation.resync) lost = false;
    if (observation.now < monday &&
        CountActions(Action::kStartMaintenance) == 2)
      lost = true;
    if (!lost) return;
    observation = {.now = observation.now, .blind = true};
    if (observation.now >= monday) simulator_->Resync();
  };
  options_.paused = [] { return false; };  // So that the loop polls.
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_GE(GetActions(Action::kRelease).at(0).time, monday);
  for (const v1::RunEvent& event : events_) {
    EXPECT_NE(event.kind(), v1::RunEvent::FAILURE) << event.message();
  }
  ExpectClean();
}

TEST_F(DriverTest, ARevisedPlanKeepsTheUnitsThatAreHeld) {
  AddService(4, 1);
  Start();
  RunUntil(Action::kStartMaintenance);
  policy_.add_skip_nodes("serve-003");
  plan_ = MakePlan(fleet_, request_).value();
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kStartMaintenance), 3);
  EXPECT_TRUE(node("serve-003").pending());
  ExpectClean();
}

TEST_F(DriverTest, RefusesAnotherClusterAndNewerFormats) {
  AddService(1, 1);
  Add(fleet_, ClusterFacts{.uid = "ours"});
  Start();
  plan_.mutable_cluster()->set_uid("theirs");
  EXPECT_THAT(std::string(hostwave::Run(plan_, *simulator_).status().message()),
              HasSubstr("theirs"));
  v1::Progress newer;
  newer.set_format_version(3);
  EXPECT_THAT(std::string(Runner::Create(plan_, newer).status().message()),
              HasSubstr("format version 3"));
}

TEST_F(DriverTest, StoredSizePerStepDoesNotGrowWithThePlan) {
  AddService(200, 1);
  Start();
  Runner runner = Runner::Create(plan_).value();
  std::vector<hostwave::Answer> responses;
  StepResult step;
  for (int steps = 0; !step.finished; ++steps) {
    const absl::Time until =
        responses.empty() ? step.wake : absl::InfinitePast();
    step = runner.Step(simulator_->Observe(until).value(), responses).value();
    ASSERT_LE(step.changes.units_size(), steps == 0 ? 200 : 2);
    responses.clear();
    for (const Action& action : step.actions)
      responses.push_back({action.id(), simulator_->Apply(action)});
  }
  EXPECT_TRUE(MakeReport(runner.progress()).ok());
}

}  // namespace
}  // namespace hostwave::test
