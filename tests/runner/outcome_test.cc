// The conditions under which a run's report is not ok.

#include <optional>
#include <string>
#include <vector>

#include "base/times.h"
#include "fixtures/simulation_fixture.h"

namespace hostwave::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using v1::Action;

class RunOutcome : public SimulationTest {
 protected:
  Names AddTraining(int node_count) {
    const Names nodes =
        AddNodes(fleet_, WithPendingEvent(GpuNode("", "train")), node_count);
    AddJob(fleet_, "train", nodes);
    return nodes;
  }

  Pod GetPod(const std::string& name) const {
    const Fleet& fleet = simulator_->fleet();
    return fleet.pod(fleet.FindPod("default", name).value());
  }

  Controller GetController(const std::string& kind,
                           const std::string& name) const {
    return *simulator_->fleet().FindController(kind, "default", name);
  }

  // The run cannot see the resumed job's pods.
  void HideRestartedPods() {
    edit_observation_ = [this](Observation& observation) {
      if (CountActions(Action::kResume) == 0 || observation.resync) return;
      std::erase_if(observation.changes, [](const Change& change) {
        return std::holds_alternative<Pod>(change);
      });
    };
  }
};

TEST_F(RunOutcome, IsNotOkIfAWorkloadFallsBelowItsFloorDuringAnOutage) {
  AddService(3, 1);
  Start();
  CallBefore(Action::kStartMaintenance,
             [this] { Inject(Removal{"Pod", "default", "llama-2"}); });
  const v1::RunReport report = RunPlan();
  EXPECT_FALSE(report.ok());
  EXPECT_THAT(report.summary(), HasSubstr("fell to 1, under its floor of 2"));
}

TEST_F(RunOutcome, ScalingAServiceDownLowersItsFloor) {
  AddDeployment(fleet_, "llama",
                AddNodes(fleet_, WithPendingEvent(GpuNode("")), 3));
  request_.mutable_selection()->add_nodes("gpu-000");
  Start();
  CallBefore(Action::kStartMaintenance, [this] {
    Controller deployment = GetController("Deployment", "llama");
    deployment.replicas = 2;
    Inject(deployment);
    Inject(Removal{"Pod", "default", "llama-2"});
  });
  const v1::RunReport report = RunPlan();
  EXPECT_TRUE(report.ok()) << report.summary();
  EXPECT_EQ(report.audit().availability(0).lowest_available(), 1);
}

TEST_F(RunOutcome, IsNotOkIfAPodIsKilledWithItsHost) {
  const Names nodes = AddService(2, 1);
  Start();
  CallBefore(Action::kStartMaintenance, [&] {
    Pod pod = BarePod("late", nodes[0]);
    pod.uid = "late";
    Inject(pod);
  });
  const v1::RunReport report = RunPlan();
  EXPECT_EQ(report.state(), v1::RUN_SUCCEEDED);
  EXPECT_FALSE(report.ok());
  EXPECT_THAT(report.summary(), HasSubstr("1 pod went down with a host"));
  EXPECT_FALSE(MakeReport(store_.progress).ok());
}

TEST_F(RunOutcome, IsNotOkUntilAResumedJobRunsAgain) {
  AddTraining(2);
  Start();
  HideRestartedPods();
  const v1::RunReport report = RunPlan();
  EXPECT_FALSE(report.ok());
  EXPECT_THAT(report.summary(),
              HasSubstr("not running again: Job default/train"));
  EXPECT_EQ(simulator_->now() - GetActions(Action::kResume)[0].time,
            absl::Hours(1));
  EXPECT_TRUE(RunPlan().ok());  // A new process sees the pods.
}

// Puts the Job "train" under an AppWrapper, and returns that Job.
Controller WrapJob(Fleet& fleet) {
  Controller job = *fleet.FindController("Job", "default", "train");
  job.controller = {"workload.codeflare.dev/v1beta2", "AppWrapper", "wrapper"};
  Add(fleet, job);
  Add(fleet,
      Controller{.kind = "AppWrapper", .ns = "default", .name = "wrapper"});
  return job;
}

TEST_F(RunOutcome, AWrappedJobsPodsMayBeObservedBeforeTheirOwner) {
  AddTraining(2);
  Controller job = WrapJob(fleet_);
  options_.poll = absl::Minutes(10);
  Start();
  edit_observation_ = [&](Observation& observation) {
    if (CountActions(Action::kResume) == 0) return;
    if (observation.now <
        GetActions(Action::kResume)[0].time + absl::Minutes(20)) {
      observation.changes.insert(observation.changes.begin(),
                                 Removal{"Job", "default", "train"});
    } else {
      observation.changes.emplace_back(job);
    }
  };
  const v1::RunReport report = RunPlan();
  EXPECT_TRUE(report.ok()) << report.summary();
}

TEST_F(RunOutcome, AWrappedJobMayBeDeletedBeforeItsPods) {
  AddTraining(2);
  Controller job = WrapJob(fleet_);
  Start();
  // The wrapper's suspension takes effect only with that of the deleted Job.
  std::optional<Action> delayed;
  intercept_ = [&](const Action& action) -> std::optional<v1::ActionResult> {
    if (!action.has_suspend()) return std::nullopt;
    if (delayed) return simulator_->Apply(*delayed);
    delayed = action;
    return MakeResult(v1::ActionResult::DONE);
  };
  job.uid = "second";
  bool is_deleted = false;
  edit_observation_ = [&](Observation& observation) {
    if (CountActions(Action::kResume) > 0)
      observation.changes.emplace_back(job);
    if (!delayed || std::exchange(is_deleted, true)) return;
    observation.changes.emplace_back(Removal{"Job", "default", "train"});
    for (const PodId id : simulator_->fleet().pods())
      observation.changes.emplace_back(simulator_->fleet().pod(id));
  };
  const v1::RunReport report = RunPlan();
  EXPECT_EQ(CountActions(Action::kSuspend), 2);
  EXPECT_TRUE(report.ok()) << report.summary();
}

TEST_F(RunOutcome, AResumedJobMayEndInsteadOfRunning) {
  AddTraining(2);
  Start();
  HideRestartedPods();
  CallBefore(Action::kResume, [this] {
    Controller job = GetController("Job", "train");
    job.finished = true;
    Inject(job);
  });
  EXPECT_TRUE(RunPlan().ok());
}

TEST_F(RunOutcome, AJobThatEndsByItselfIsNotDisrupted) {
  AddTraining(2);
  *policy_.mutable_run()->mutable_wait_for_jobs() = ToProto(absl::Hours(2));
  Start();
  CallBefore(Action::kCordon, [this] {
    for (const char* name : {"train-0", "train-1"}) {
      Pod pod = GetPod(name);
      pod.phase = PodPhase::kSucceeded;
      pod.ready = false;
      Inject(pod);
    }
  });
  const v1::RunReport report = RunPlan();
  EXPECT_TRUE(report.ok()) << report.summary();
  EXPECT_THAT(report.audit().availability(), IsEmpty());
}

TEST_F(RunOutcome, ASuspensionThatIsRevertedBeforeTheDrainEndsFailsTheUnit) {
  AddTraining(2);
  Start();
  intercept_ = [this](const Action& action) -> std::optional<v1::ActionResult> {
    if (!action.has_suspend()) return std::nullopt;
    Controller job = GetController("Job", "train");
    job.held_by = action.run();
    job.annotations = {{"hostwave/before", "{}"}};
    job.suspend_manager = "argocd-controller";
    Inject(job);
    return MakeResult(v1::ActionResult::DONE);
  };
  const v1::RunReport report = RunPlan();
  EXPECT_EQ(report.units_failed(), 1);
  EXPECT_THAT(
      report.summary(),
      HasSubstr(
          "argocd-controller reverted the suspension of Job default/train"));
  EXPECT_EQ(CountActions(Action::kSuspend), 1);
  EXPECT_EQ(CountActions(Action::kStartMaintenance), 0);
}

TEST_F(RunOutcome, ANodeIsHeldUntilEveryDeviceIsBack) {
  Node node_template = WithPendingEvent(GpuNode("mig"));
  node_template.extended_resources = {{"nvidia.com/mig-1g.10gb", 56}};
  Add(fleet_, node_template);
  Add(fleet_, WithPendingEvent(GpuNode("dra")));
  Add(fleet_, ResourceSlice{"slice", "dra", "gpu.nvidia.com", 8});
  Start();
  edit_observation_ = [](Observation& observation) {
    if (observation.resync) return;
    ForEach<ResourceSlice>(
        observation, [](ResourceSlice& slice) { slice.usable_devices = 7; });
    ForEach<Node>(observation, [](Node& node) {
      if (node.maintenance == std::nullopt) node.extended_resources.clear();
      if (node.maintenance_active) node.extended_resources.clear();
    });
  };
  const v1::RunReport report = RunPlan();
  std::vector<std::string> messages;
  for (const v1::Unit& unit : report.units())
    messages.push_back(unit.message());
  EXPECT_THAT(messages,
              Contains(HasSubstr("7 of its 8 devices of gpu.nvidia.com")));
  EXPECT_THAT(messages,
              Contains(HasSubstr("0 of its 56 devices of nvidia.com/mig")));
  EXPECT_THAT(report.held().cordoned_nodes(), ElementsAre("dra", "mig"));
  EXPECT_TRUE(RunPlan().ok());  // A new process sees the devices.
}

// Ten pods that recover one at a time, an hour each, under a floor of 50%.
class OrderedSet : public RunOutcome {
 protected:
  void SetUp() override {
    const Names nodes = AddNodes(fleet_, WithPendingEvent(GpuNode("")), 10);
    for (int ordinal = 0; ordinal < 10; ++ordinal) {
      Pod pod =
          DeploymentPod("db", "db-" + std::to_string(ordinal), nodes[ordinal]);
      pod.controller = {"apps/v1", "StatefulSet", "db"};
      Add(fleet_, pod);
    }
    v1::Floor& floor = *policy_.add_floors();
    floor.add_labels("app");
    floor.set_keep_percent(50);
    *policy_.mutable_durations()->mutable_warm_up() = ToProto(absl::Hours(1));
    simulation_.shortest_outage = absl::Hours(5);
    Add(fleet_, Controller{.api_version = "apps/v1",
                           .kind = "StatefulSet",
                           .name = "db",
                           .replicas = 10});
    Start();
  }
};

TEST_F(OrderedSet, APercentageFloorCountsPodsThatAreYetToBeCreated) {
  const v1::RunReport report = RunPlan();
  EXPECT_TRUE(report.ok()) << report.summary();
  ExpectClean();
}

TEST_F(OrderedSet, AResumedRunCountsPodsThatAreYetToBeCreated) {
  options_.stop = [this] { return CountActions(Action::kRelease) >= 5; };
  ASSERT_EQ(RunPlan().state(), v1::RUN_UNFINISHED);
  options_.stop = nullptr;
  AdvanceTime(absl::Minutes(5));
  const v1::RunReport report = RunPlan();
  EXPECT_TRUE(report.ok()) << report.summary();
  ExpectClean();
}

TEST_F(RunOutcome, AResumedRunDoesNotCountAPodThatIsWarmingUp) {
  const Names nodes = AddNodes(fleet_, WithPendingEvent(GpuNode("")), 2);
  for (const std::string& node : nodes) {
    Pod pod = DeploymentPod(node, node, node);
    pod.labels = pod.labels.With("model", "llama");
    Add(fleet_, pod);
  }
  v1::Floor& floor = *policy_.add_floors();
  floor.add_labels("model");
  floor.set_keep(1);
  *policy_.mutable_durations()->mutable_warm_up() = ToProto(absl::Hours(1));
  Start();
  RunUntil(Action::kRelease);
  AdvanceTime(absl::Minutes(5));
  EXPECT_TRUE(RunPlan().ok());
  ExpectClean();
}

TEST_F(RunOutcome, TheAuditorChecksDefaultBudgets) {
  AddDeployment(fleet_, "llama",
                AddNodes(fleet_, WithPendingEvent(GpuNode("")), 4));
  Start();
  plan_.mutable_budgets(0)->set_widened(true);
  plan_.mutable_budgets(0)->set_limit(2);
  EXPECT_FALSE(RunPlan().ok());
  EXPECT_THAT(simulator_->Audit().broken_budgets(),
              ElementsAre("default budget of Deployment default/llama"));
}

TEST_F(RunOutcome, AStoredPlanWithNoLimitKeepsItsWidening) {
  const Names nodes = AddNodes(fleet_, WithPendingEvent(GpuNode("")), 2);
  AddDeployment(fleet_, "llama", {nodes[0], nodes[0], nodes[1], nodes[1]}, 4);
  Start();
  ASSERT_TRUE(plan_.budgets(0).widened());
  plan_.mutable_budgets(0)->clear_widened();
  plan_.mutable_budgets(0)->clear_limit();
  EXPECT_TRUE(RunPlan().ok());
}

TEST_F(RunOutcome, HooksGetTheJobsAndCannotBeDroppedByAResume) {
  AddTraining(2);
  Start();
  std::vector<std::string> jobs;
  options_.before_drain = [&](const HookCall& call) {
    jobs = call.jobs;
    return absl::OkStatus();
  };
  options_.after_return = [](const HookCall&) {
    return absl::AbortedError("burn-in");
  };
  EXPECT_EQ(RunPlan().units_failed(), 1);
  EXPECT_THAT(jobs, ElementsAre("Job default/train"));
  options_.after_return = nullptr;
  EXPECT_THAT(hostwave::Run(plan_, *simulator_, options_).status().message(),
              HasSubstr("missing (after-return)"));
  options_.allow_missing_hooks = true;
  EXPECT_TRUE(RunPlan().ok());
}

}  // namespace
}  // namespace hostwave::test
