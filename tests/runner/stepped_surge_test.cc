// Upgrades of pools in service, one admitted round for each operation.

#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/times.h"
#include "fixtures/upgrade_fixture.h"

namespace hostwave::test {
namespace {

using testing::Each;
using testing::HasSubstr;
using v1::Action;
using v1::ActionResult;
using v1::Unit;

class SteppedSurge : public UpgradeTest {
 protected:
  // Ends the process as `kill -9` would, after an action of this kind.
  void CrashAfter(Kind kind) {
    bool is_dead = false;
    intercept_ = [&](const Action& action) -> std::optional<ActionResult> {
      if (is_dead) return MakeResult(ActionResult::UNKNOWN);
      if (action.kind_case() != kind) return std::nullopt;
      is_dead = true;
      stored_ = store_.progress;
      return simulator_->Apply(action);
    };
    RunUntil(kind);
    intercept_ = nullptr;
    store_.progress = stored_;
    applied_actions_.clear();
  }

  // The first `count` actions of this kind get this result, and have no effect.
  void StubFirstResults(Kind kind, int count, ActionResult::Outcome outcome) {
    intercept_ = [=,
                  this](const Action& action) -> std::optional<ActionResult> {
      if (action.kind_case() != kind || CountActions(kind) > count)
        return std::nullopt;
      return MakeResult(outcome);
    };
  }

  v1::Progress stored_;
};

TEST_F(SteppedSurge, CancelsEveryOperationButTheLast) {
  StartServing(6, 2);
  const v1::RunReport report = RunPlan();
  EXPECT_TRUE(report.ok()) << report.summary();
  EXPECT_EQ(CountActions(Action::kUpgradePool), 3);
  EXPECT_EQ(CountActions(Action::kCancelOperation), 2);
  EXPECT_LE(simulator_->now(), FromProto(plan_.end()));
  EXPECT_EQ(FromProto(report.units(0).start()), kNow);
  ExpectUpgraded("gpu", 6);
}

TEST_F(SteppedSurge, WaitsForRecoveryUnderAFloorThatGkeDoesNotKnow) {
  AddDeployment(fleet_, "llama", AddNodes(fleet_, GpuNode(""), 4));
  policy_.add_floors()->add_labels("app");
  policy_.mutable_floors(0)->set_keep(3);
  *policy_.mutable_durations()->mutable_warm_up() = ToProto(absl::Minutes(40));
  policy_.set_upgrade_to(kTarget);
  Start();
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(simulator_->Audit().availability(0).lowest_available(), 3);
  ExpectUpgraded("gpu", 4);
}

TEST_F(SteppedSurge, APercentageCountsOrdinalsThatAreNotYetRecreated) {
  Node node_template = GpuNode("");
  node_template.hardware.reservation = "racks";
  // Ordinal 0, which waits for no predecessor, is in the last zone.
  node_template.hardware.zone = "us-central1-b";
  Names nodes = AddNodes(fleet_, node_template, 1);
  node_template.hardware.zone = kZone;
  nodes.append_range(AddNodes(fleet_, node_template, 2));
  node_template.version = kTarget;
  nodes.append_range(AddNodes(fleet_, node_template, 2));
  for (int ordinal = 0; ordinal < 5; ++ordinal) {
    Pod pod = DeploymentPod("db", absl::StrCat("db-", ordinal), nodes[ordinal]);
    pod.controller = {"apps/v1", "StatefulSet", "db", "db-uid"};
    Add(fleet_, pod);
  }
  policy_.add_floors()->add_labels("app");
  policy_.mutable_floors(0)->set_keep_percent(50);
  *policy_.mutable_durations()->mutable_warm_up() = ToProto(absl::Minutes(10));
  policy_.set_upgrade_to(kTarget);
  Start();
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(simulator_->Audit().availability(0).lowest_available(), 3);
  ExpectUpgraded("gpu", 5);
}

TEST_F(SteppedSurge, StopsAJobOnceForAllRounds) {
  AddJob(fleet_, "train", AddNodes(fleet_, GpuNode(""), 2));
  StartServing(3, 1);
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kSuspend), 1);
  EXPECT_GT(GetActions(Action::kResume).at(0).time,
            GetActions(Action::kUpgradePool).back().time);
  ExpectUpgraded("gpu", 5);
}

TEST_F(SteppedSurge, RetriesACancellationThatIsLostOrRefused) {
  StartServing(4, 1);
  intercept_ = [&](const Action& action) -> std::optional<ActionResult> {
    const int count = CountActions(Action::kCancelOperation);
    if (!action.has_cancel_operation() || count > 2) return std::nullopt;
    return MakeResult(count == 1 ? ActionResult::UNKNOWN
                                 : ActionResult::REFUSED);
  };
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kUpgradePool), 4);
  ExpectUpgraded("gpu", 4);
}

TEST_F(SteppedSurge, CancelsAgainIfGkeBeginsAnotherRound) {
  StartServing(4, 1);
  StubFirstResults(Action::kCancelOperation, 1, ActionResult::DONE);
  RunPlan();
  EXPECT_EQ(CountActions(Action::kUpgradePool), 3);
  EXPECT_EQ(CountUpgradedNodes(), 4);
}

TEST_F(SteppedSurge, CompletesWithAnExecutorThatCannotCancel) {
  StartServing(4, 1);
  StubOutcome(Action::kCancelOperation, ActionResult::UNSUPPORTED);
  EXPECT_EQ(RunPlan().state(), v1::RUN_SUCCEEDED);
  EXPECT_EQ(CountUpgradedNodes(), 4);
  ExpectSettingsRestored("gpu");
}

TEST_F(SteppedSurge, FailsAfterThreeOperationsThatUpgradeNoNode) {
  StartServing(4, 1);
  StubOutcome(Action::kUpgradePool, ActionResult::DONE);
  EXPECT_THAT(RunPlan().summary(), HasSubstr("3 operations in a row"));
  ExpectSettingsRestored("gpu");
  intercept_ = nullptr;
  EXPECT_TRUE(RunPlan().ok());
  ExpectUpgraded("gpu", 4);
}

TEST_F(SteppedSurge, AFailedRoundLeavesItsBudgetToAFixedEvent) {
  Node fixed =
      WithPendingEvent(GpuNode("fixed", "serve"), kNow + absl::Hours(24));
  fixed.maintenance->can_reschedule = false;
  fixed.version = kTarget;
  Add(fleet_, fixed);
  Add(fleet_, DeploymentPod("llama", "llama-fixed", "fixed"));
  request_.mutable_selection()->add_pools("gpu");
  request_.mutable_selection()->add_pools("serve");
  StartServing(3, 1);
  StubOutcome(Action::kUpgradePool, ActionResult::REFUSED);
  RunPlan();
  EXPECT_EQ(CountActions(Action::kUpgradePool), 1);
  EXPECT_LT(GetActions(Action::kEvict).at(0).time, fixed.maintenance->start);
}

TEST_F(SteppedSurge, CancelsFirstAfterACrash) {
  StartServing(4, 1);
  CrashAfter(Action::kUpgradePool);
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_TRUE(applied_actions_.at(0).action.has_read_pool());
  EXPECT_TRUE(applied_actions_.at(1).action.has_cancel_operation());
  ExpectUpgraded("gpu", 4);
}

TEST_F(SteppedSurge, CountsAPoolsLastNodeInTheBatchSizeAfterACrash) {
  for (const auto& [pool, size] : {std::pair("a", 1), std::pair("b", 4)}) {
    Node node_template = GpuNode("", pool);
    node_template.hardware.reservation = "racks";
    AddDeployment(fleet_, pool, AddNodes(fleet_, node_template, size));
    Add(fleet_, MaxUnavailable(pool, 2));
  }
  policy_.set_strategy(v1::ROLLING);
  policy_.set_batch_size(2);
  policy_.set_upgrade_to(kTarget);
  Start();
  // Stops in the round that deletes the only node of pool a.
  options_.stop = [&] { return simulator_->fleet().NodesInPool("a").empty(); };
  ASSERT_EQ(RunPlan().state(), v1::RUN_UNFINISHED);
  options_.stop = nullptr;
  EXPECT_TRUE(RunPlan().ok());
  ExpectUpgraded("b", 4);
}

TEST_F(SteppedSurge, CancelsBeforeItStops) {
  StartServing(4, 1);
  RunUntil(Action::kUpgradePool);
  AdvanceTime(absl::Hours(5));
  EXPECT_LE(CountUpgradedNodes(), 1);
  EXPECT_TRUE(RunPlan().ok());
  ExpectUpgraded("gpu", 4);
}

TEST_F(SteppedSurge, RetriesTheCancellationAsItStops) {
  StartServing(4, 1);
  StubFirstResults(Action::kCancelOperation, 2, ActionResult::RETRY);
  RunUntil(Action::kUpgradePool);
  AdvanceTime(absl::Hours(5));
  EXPECT_LE(CountUpgradedNodes(), 1);
}

TEST_F(SteppedSurge, CancelsWhenTheStoreFails) {
  struct FullStore : MemoryStore {
    absl::Status Save(const v1::Progress&) override { return status; }
    absl::Status status;
  } store;
  StartServing(4, 1);
  ForwardingExecutor executor(*simulator_);
  executor.intercept = [&](const Action& action) {
    if (action.has_upgrade_pool())
      store.status = absl::InternalError("disk full");
    return simulator_->Apply(action);
  };
  EXPECT_FALSE(hostwave::Run(plan_, executor, {.store = &store}).ok());
  AdvanceTime(absl::Hours(5));
  EXPECT_LE(CountUpgradedNodes(), 1);
}

TEST_F(SteppedSurge, CancelsWhileDisconnectedFromTheCluster) {
  StartServing(4, 1);
  edit_observation_ = [&](Observation& observation) {
    observation.blind = CountActions(Action::kUpgradePool) == 1 &&
                        observation.now < kNow + absl::Hours(5);
    EXPECT_TRUE(!observation.blind || CountUpgradedNodes() <= 1);
  };
  options_.paused = [] { return false; };
  EXPECT_TRUE(RunPlan().ok());
  ExpectUpgraded("gpu", 4);
}

TEST_F(SteppedSurge, LeavesAnotherClientsOperationAlone) {
  StartServing(4, 1);
  StubOutcome(Action::kUpgradePool, ActionResult::UNKNOWN);
  RunUntil(Action::kUpgradePool);
  intercept_ = nullptr;
  AdvanceTime(absl::Hours(1));
  simulator_->Apply(GetActions(Action::kUpgradePool).at(0).action);
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kCancelOperation) +
                CountActions(Action::kFollowOperation),
            0);
  ExpectSettingsRestored("gpu");
}

TEST_F(SteppedSurge, AbortCancelsAndRestoresTheSettings) {
  StartServing(6, 1);
  CrashAfter(Action::kUpgradePool);
  AdvanceTime(absl::Minutes(5));
  EXPECT_THAT(GetOutcomes(AbortRun()), Each(Unit::ABORTED));
  AdvanceTime(absl::Hours(5));
  EXPECT_EQ(CountUpgradedNodes(), 1);
  ExpectSettingsRestored("gpu");
  ExpectClean();
}

TEST_F(SteppedSurge, LeavesTheSettingsOfAnAutopilotManagedPoolAlone) {
  Add(fleet_,
      NodePool{.name = "gpu", .max_surge = 1, .autopilot_managed = true});
  StartServing(4, 2);
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(CountActions(Action::kSetSurge), 0);
  ExpectUpgraded("gpu", 4);
}

TEST_F(SteppedSurge, MovesThePlannedSurplusFirst) {
  Node node_template = GpuNode("");
  node_template.taints.clear();
  const Names n = AddNodes(fleet_, node_template, 2);
  AddNodes(fleet_, CpuNode(""), 1);
  AddDeployment(fleet_, "web", {n[0], n[0], n[0], n[1]}, 0);
  Add(fleet_, MaxUnavailable("web", 1));
  request_.mutable_selection()->add_pools("gpu");
  policy_.set_strategy(v1::ROLLING);
  policy_.set_upgrade_to(kTarget);
  Start();
  EXPECT_EQ(plan_.tasks(0).moves_size(), 2);
  CallBefore(Action::kUpgradePool,
             [&] { EXPECT_EQ(CountActions(Action::kEvict), 2); });
  EXPECT_TRUE(RunPlan().ok());
  ExpectUpgraded("gpu", 2);
}

TEST_F(SteppedSurge, ADrainWithMovesPreservesTheRoundsReservation) {
  Node node_template = GpuNode("");
  node_template.taints.clear();
  const Names old = AddNodes(fleet_, node_template, 2);
  Node pending = WithPendingEvent(GpuNode("serve-0", "serve"));
  pending.taints.clear();
  pending.version = kTarget;
  Add(fleet_, pending);
  Add(fleet_, CpuNode("cpu-0"));
  // Its default budget allows 2: a round takes 1, and serve-0 holds 2.
  AddDeployment(fleet_, "web",
                {old[0], old[1], "serve-0", "serve-0", "cpu-0", "cpu-0",
                 "cpu-0", "cpu-0"},
                0);
  AddDeployment(fleet_, "api", {"serve-0", "cpu-0"}, 0);
  request_.mutable_selection()->add_pools("gpu");
  request_.mutable_selection()->add_pools("serve");
  policy_.set_strategy(v1::ROLLING);
  policy_.set_surge_limit(1);
  *policy_.mutable_durations()->mutable_warm_up() = ToProto(absl::Minutes(10));
  policy_.set_upgrade_to(kTarget);
  Start();
  // The budget of api delays the drain until the first round is admitted.
  Pod pod = fleet_.pod(*fleet_.FindPod("default", "api-1"));
  pod.ready = false;
  Inject(pod);
  pod.ready = true;
  CallBefore(Action::kUpgradePool, [&] { Inject(pod); });
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_EQ(GetActions(Action::kCordon).at(0).time,
            GetActions(Action::kUpgradePool).at(0).time);
  ExpectUpgraded("gpu", 2);
}

TEST_F(SteppedSurge, ReservesAReplicaThatBecomesAvailableOnAnotherPool) {
  AddNodes(fleet_, GpuNode(""), 1);
  Node pending = WithPendingEvent(GpuNode("serve-0", "serve"));
  pending.version = kTarget;
  Add(fleet_, pending);
  Add(fleet_, CpuNode("cpu-0"));
  // Two replicas of two pods each, of which one replica may be down.
  for (const auto& [name, node_name] :
       {std::pair("a-0", "gpu-000"), std::pair("a-1", "cpu-0"),
        std::pair("b-0", "serve-0"), std::pair("b-1", "serve-0")}) {
    Pod pod = DeploymentPod("web", name, node_name, 0);
    pod.labels = pod.labels.With("shard", std::string(name, 1));
    Add(fleet_, pod);
  }
  policy_.add_gangs()->set_label("shard");
  policy_.mutable_gangs(0)->set_serving(true);
  request_.mutable_selection()->add_pools("gpu");
  request_.mutable_selection()->add_pools("serve");
  policy_.set_strategy(v1::ROLLING);
  *policy_.mutable_durations()->mutable_warm_up() = ToProto(absl::Minutes(10));
  policy_.set_upgrade_to(kTarget);
  Start();
  Pod pod = fleet_.pod(*fleet_.FindPod("default", "a-1"));
  pod.ready = false;
  Inject(pod);
  pod.ready = true;
  CallBefore(Action::kUpgradePool, [&] { Inject(pod); });
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_GT(GetActions(Action::kCordon).at(0).time,
            GetActions(Action::kUpgradePool).at(0).time);
  ExpectUpgraded("gpu", 1);
}

// Two serving replicas of two pods each, of which one replica may be down. Only
// the pod a-0 is on an old node.
class ExceededBudget : public SteppedSurge {
 protected:
  void SetUp() override {
    AddNodes(fleet_, GpuNode(""), 1);
    Add(fleet_, CpuNode("cpu-0"));
    for (const std::string name : {"a-0", "a-1", "b-0", "b-1"}) {
      Pod pod =
          DeploymentPod("web", name, name == "a-0" ? "gpu-000" : "cpu-0", 0);
      pod.labels = pod.labels.With("shard", name.substr(0, 1));
      Add(fleet_, pod);
    }
    policy_.add_gangs()->set_label("shard");
    policy_.mutable_gangs(0)->set_serving(true);
    request_.mutable_selection()->add_pools("gpu");
    *policy_.mutable_durations()->mutable_warm_up() =
        ToProto(absl::Minutes(10));
    policy_.set_upgrade_to(kTarget);
    Start();
    SetReady("b-1", false);
  }

  void SetReady(const std::string& name, bool is_ready) {
    Pod pod = fleet_.pod(*fleet_.FindPod("default", name));
    pod.ready = is_ready;
    Inject(pod);
  }
};

TEST_F(ExceededBudget, RefusesARoundWithAReadyPodOfAnIncompleteReplica) {
  SetReady("a-1", false);
  CallBefore(Action::kUpgradePool, [&] { SetReady("a-1", true); });
  EXPECT_THAT(RunPlan().summary(), HasSubstr("may take 1 from default budget"));
  ASSERT_EQ(CountActions(Action::kUpgradePool), 0);
  SetReady("b-1", true);
  EXPECT_TRUE(RunPlan().ok());
  ExpectUpgraded("gpu", 1);
}

TEST_F(ExceededBudget, GivesEachStartingPodTheWholeRecoveryTime) {
  SetReady("a-0", false);
  absl::Time replacement_time = absl::InfiniteFuture();
  options_.poll = absl::Minutes(1);
  options_.stop = [&] {
    if (simulator_->now() < kNow + absl::Minutes(5) ||
        replacement_time != absl::InfiniteFuture())
      return false;
    replacement_time = simulator_->now();
    Pod pod = fleet_.pod(*fleet_.FindPod("default", "a-0"));
    pod.uid = "replacement";
    pod.ready = false;
    Inject(pod);
    return false;
  };
  RunPlan();
  const v1::Durations& durations = plan_.request().policy().durations();
  EXPECT_GE(GetActions(Action::kUpgradePool).at(0).time,
            replacement_time + FromProto(durations.move()) +
                FromProto(durations.warm_up()));
}

// What format version 1 stored while it restored a pool's settings.
class Version1Error : public SteppedSurge {
 protected:
  v1::RunReport ResumeWith(const std::string& error) {
    StartServing(4, 1);
    CrashAfter(Action::kSetSurge);
    store_.progress.set_format_version(1);
    v1::UpgradeProgress& state =
        *store_.progress.mutable_units()->rbegin()->mutable_upgrades(0);
    state.clear_round();
    state.set_step(v1::UpgradeProgress::RESTORE);
    state.set_error(error);
    return RunPlan();
  }
};

TEST_F(Version1Error, OfAFailureIsReported) {
  EXPECT_THAT(ResumeWith("no quota").summary(), HasSubstr("no quota"));
  ExpectSettingsRestored("gpu");
}

TEST_F(Version1Error, OfASurgeThatNoLongerFitsIsNoFailure) {
  EXPECT_TRUE(ResumeWith("the budgets no longer allow its surge").ok());
  ExpectUpgraded("gpu", 4);
}

}  // namespace
}  // namespace hostwave::test
