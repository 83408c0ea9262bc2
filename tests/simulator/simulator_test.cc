#include <utility>

#include "base/times.h"
#include "fixtures/simulation_fixture.h"
#include "hostwave/plan.h"
#include "support/outcome_case.h"
#include "support/random_fleet.h"

namespace hostwave::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;
using v1::Action;
using v1::ActionResult;

TEST(RandomPlans, ThatAreOkKeepEveryFloorWithoutAFault) {
  int simulated_count = 0;
  for (uint64_t seed = 0; seed < 5000; ++seed) {
    SCOPED_TRACE(seed);
    const RandomCase random = MakeOutcomeCase(seed);
    const v1::Plan plan = MakePlan(random.fleet, random.request).value();
    const v1::RunReport report = Simulate(random.fleet, plan).value();
    EXPECT_THAT(report.audit().violations(), IsEmpty());
    EXPECT_THAT(report.audit().broken_budgets(), IsEmpty());
    EXPECT_FALSE(IsBelowFloor(report) && (plan.ok() || report.ok()))
        << report.summary();
    EXPECT_FALSE(report.ok() && !plan.blocked().empty());
    simulated_count += plan.ok() && !plan.tasks().empty();
  }
  EXPECT_GT(simulated_count, 1500);
}

TEST(RandomPlans, WithUpgradesBreakNoRuleWithoutAFault) {
  int simulated_count = 0;
  int stalled_count = 0;
  for (uint64_t seed = 0; seed < 500; ++seed) {
    SCOPED_TRACE(seed);
    const RandomCase random = MakeRandomCase(seed);
    const v1::Plan plan = MakePlan(random.fleet, random.request).value();
    const v1::RunReport report = Simulate(random.fleet, plan).value();
    EXPECT_THAT(report.audit().violations(), IsEmpty());
    EXPECT_THAT(report.audit().broken_budgets(), IsEmpty());
    if (!plan.ok()) continue;
    simulated_count += !plan.tasks().empty();
    // Evicted pods are scheduled on other nodes, which can make a budget too
    // small.
    stalled_count += report.state() != v1::RUN_SUCCEEDED;
  }
  EXPECT_LT(stalled_count, 5);
  EXPECT_GT(simulated_count, 100);
}

TEST(FaultRuns, BreakNoRuleAndEndOnceTheFaultsStop) {
  int crashes = 0;
  for (uint64_t seed = 0; seed < 400; ++seed) {
    const FaultRun run = RunWithFaults(seed, Start::kSound);
    EXPECT_THAT(run.failures, IsEmpty()) << "seed " << seed;
    EXPECT_EQ(run.stalled, "") << "seed " << seed;
    crashes += run.crashes;
  }
  EXPECT_GT(crashes, 400);
}

TEST(FaultRuns, BreakNoRuleOnFleetsThatStartBrokenOrBlocked) {
  for (uint64_t seed = 0; seed < 400; ++seed) {
    const FaultRun run = RunWithFaults(seed);
    EXPECT_THAT(run.failures, IsEmpty()) << "seed " << seed;
    EXPECT_FALSE(run.stalled_again) << "seed " << seed;
  }
}

// Each test disables one rule of the runner, by hiding the state that the rule
// reads or dropping its actions.
class Mutant : public SimulationTest {
 protected:
  void SetUp() override {
    AddDeployment(fleet_, "llama",
                  AddNodes(fleet_, WithPendingEvent(GpuNode("")), 6));
    policy_.add_floors()->add_labels("app");
    policy_.mutable_floors(0)->set_keep(4);
    Start();
  }

  v1::Audit GetAudit() {
    RunPlan();
    return simulator_->Audit();
  }
};

TEST_F(Mutant, TheUnmutatedRunIsClean) {
  RunPlan();
  ExpectClean();
}

TEST_F(Mutant, WithoutTheBudgetIsCaught) {
  plan_.mutable_request()->mutable_policy()->mutable_floors(0)->set_keep(1);
  const v1::Audit audit = GetAudit();
  EXPECT_THAT(audit.broken_budgets(), Contains(HasSubstr("app=llama")));
  EXPECT_THAT(audit.broken_by_surges(), IsEmpty());
}

TEST_F(Mutant, ThatTreatsPendingPodsAsReadyIsCaught) {
  *plan_.mutable_request()
       ->mutable_policy()
       ->mutable_durations()
       ->mutable_warm_up() = ToProto(absl::Hours(1));
  simulator_ = Simulator::Create(fleet_, plan_).value();
  edit_observation_ = [](Observation& observation) {
    ForEach<Pod>(observation, [](Pod& pod) { pod.ready = !pod.node.empty(); });
  };
  EXPECT_THAT(GetAudit().broken_budgets(), Contains(HasSubstr("app=llama")));
}

TEST_F(Mutant, ThatTreatsLabelRemovalAsTheEndIsCaught) {
  edit_observation_ = [](Observation& observation) {
    ForEach<Node>(observation, [](Node& node) {
      if (std::exchange(node.maintenance_active, false))
        node.boot_id = "restarted";
    });
  };
  EXPECT_THAT(GetAudit().violations(),
              Contains(HasSubstr("before its maintenance ended")));
}

TEST_F(Mutant, ThatDoesNotWaitForAcceleratorsIsCaught) {
  edit_observation_ = [](Observation& observation) {
    ForEach<Node>(observation, [](Node& node) {
      node.allocatable.gpus = 8;
      node.maintenance_active &= !node.boot_id.starts_with("sim");
    });
  };
  EXPECT_THAT(GetAudit().violations(),
              Contains(HasSubstr("before its maintenance ended")));
}

TEST_F(Mutant, ThatTreatsEvictedAsDeletedIsCaught) {
  edit_observation_ = [](Observation& observation) {
    ForEach<Pod>(observation, [](Pod& pod) {
      if (pod.terminating) pod.phase = PodPhase::kFailed;
    });
  };
  EXPECT_THAT(GetAudit().violations(), Contains(HasSubstr("with pods on it")));
}

TEST_F(Mutant, ThatDoesNotLookForTheEventIsCaught) {
  Edit("gpu-000", [](Node& node) { node.maintenance.reset(); });
  edit_observation_ = [](Observation& observation) {
    ForEach<Node>(observation, [](Node& node) {
      if (!node.maintenance) node.maintenance.emplace();
    });
  };
  EXPECT_THAT(GetAudit().violations(), Contains(HasSubstr("with no event")));
}

TEST_F(Mutant, ThatDoesNotPersistItsIntentIsCaught) {
  edit_observation_ = [](Observation& observation) {
    ForEach<Node>(observation,
                  [](Node& node) { node.maintenance_requested = false; });
  };
  RunUntil(Action::kStartMaintenance);
  for (v1::Unit& unit : *store_.progress.mutable_units()) unit.set_attempt(7);
  EXPECT_THAT(GetAudit().violations(), Contains(HasSubstr("twice")));
}

TEST_F(Mutant, ThatDoesNotReleaseIsCaught) {
  StubOutcome(Action::kRelease, ActionResult::DONE);
  RunPlan();
  EXPECT_THAT(FindLeakedMarks(simulator_->fleet()), Contains("gpu-000"));
}

using Simulation = SimulationTest;

TEST_F(Simulation, AttributesSurgeViolationsToGkeOrTheDriver) {
  AddDeployment(fleet_, "llama", AddNodes(fleet_, GpuNode(""), 2));
  policy_.add_floors()->add_labels("app");
  policy_.mutable_floors(0)->set_keep(1);
  policy_.set_upgrade_to("1.34.1-gke.200");
  Start();
  intercept_ = [this](Action action) -> std::optional<ActionResult> {
    if (!action.has_set_surge()) return std::nullopt;
    action.mutable_set_surge()->mutable_settings()->set_max_unavailable(2);
    return simulator_->Apply(action);
  };
  RunPlan();
  EXPECT_THAT(simulator_->Audit().broken_by_surges(),
              Contains(HasSubstr("app=llama")));
}

TEST_F(Simulation, IsTheSameForTheSameSeedAndCanBeCancelled) {
  AddService(6, 2);
  Start();
  const std::string first = Simulate(fleet_, plan_).value().SerializeAsString();
  EXPECT_EQ(Simulate(fleet_, plan_).value().SerializeAsString(), first);
  EXPECT_NE(Simulate(fleet_, plan_, {.simulator = {.seed = 2}})
                .value()
                .SerializeAsString(),
            first);
  EXPECT_TRUE(absl::IsCancelled(
      Simulate(fleet_, plan_, {.cancelled = [] { return true; }}).status()));
}

TEST_F(Simulation, RefusesAFleetThatLacksThePlansNodes) {
  AddService(1, 1);
  Start();
  EXPECT_THAT(std::string(Simulate(Fleet(), plan_).status().message()),
              HasSubstr("serve-000"));
}

TEST_F(Simulation, GoogleStartsAnUntriggeredEventAndItsCostIsCounted) {
  const Names nodes =
      AddNodes(fleet_, WithPendingEvent(GpuNode(""), kNow + absl::Hours(1)), 1);
  AddJob(fleet_, "train", {nodes[0], AddNodes(fleet_, GpuNode(""), 1)[0]});
  simulation_.longest_outage = simulation_.shortest_outage = absl::Hours(4);
  Start();
  AdvanceTime(absl::Hours(10));
  const v1::Audit audit = simulator_->Audit();
  EXPECT_EQ(audit.pods_killed(), 1);
  EXPECT_NEAR(audit.lost_accelerator_hours(), 8 * 3.55, 8 * 0.25);
  EXPECT_NEAR(audit.idle_accelerator_hours(), audit.lost_accelerator_hours(),
              1);
  EXPECT_THAT(audit.violations(), IsEmpty());
}

class Conformance : public SimulationTest {
 protected:
  void SetUp() override {
    const Names nodes = AddNodes(fleet_, WithPendingEvent(GpuNode("")), 2);
    AddDeployment(fleet_, "llama", nodes, 4);
    AddJob(fleet_, "train", nodes, 4);
    Start();
  }

  // Returns the conformance violations of an executor that edits each action.
  std::vector<std::string> FindViolations(
      const std::function<void(Action&)>& change) {
    ForwardingExecutor executor(*simulator_);
    executor.edit_observation = edit_observation_;
    executor.intercept = [&](Action action) {
      change(action);
      return simulator_->Apply(action);
    };
    return CheckExecutor(executor);
  }
};

TEST_F(Conformance, TheSimulatorPasses) {
  EXPECT_THAT(CheckExecutor(*simulator_), IsEmpty());
  ExpectClean();
}

TEST_F(Conformance, FindsAnExecutorThatIgnoresOwnership) {
  EXPECT_THAT(
      FindViolations([](Action& action) { action.set_run("conformance"); }),
      Contains(HasSubstr("another run's release")));
}

TEST_F(Conformance, FindsAnExecutorThatEvictsByName) {
  const std::string uid = fleet_.pod(*fleet_.FindPod("default", "llama-0")).uid;
  EXPECT_THAT(FindViolations([&](Action& action) {
                if (action.has_evict()) action.mutable_evict()->set_uid(uid);
              }),
              Contains(HasSubstr("another pod's UID")));
}

TEST_F(Conformance, FindsAnExecutorThatShowsNoRestart) {
  edit_observation_ = [](Observation& observation) {
    ForEach<Node>(observation, [](Node& node) { node.boot_id = "same"; });
  };
  EXPECT_THAT(FindViolations([](Action&) {}),
              Contains(HasSubstr("sign of a restart")));
}

}  // namespace
}  // namespace hostwave::test
