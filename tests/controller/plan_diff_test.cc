#include "hostwave/plan_diff.h"

#include "base/times.h"
#include "fixtures/simulation_fixture.h"
#include "hostwave/load.h"
#include "hostwave/plan.h"
#include "hostwave/report.h"
#include "hostwave/request.h"
#include "support/paths.h"
#include "support/random_fleet.h"

namespace hostwave::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;

class PlanDiffTest : public SimulationTest {
 protected:
  PlanDiff DiffFleet() const {
    return DiffPlan(fleet_, plan_, {}, kNow).value();
  }
  PlanDiff DiffSimulator() const {
    return DiffPlan(simulator_->fleet(), plan_, store_.progress,
                    simulator_->now())
        .value();
  }
};

TEST_F(PlanDiffTest, StalePlanShowsItsUnlistedJobAndNewlyDueNode) {
  plan_ =
      LoadPlan(GetSourcePath("tests/data/regressions/stale.plan.json")).value();
  fleet_ =
      LoadFleet({GetSourcePath("tests/data/regressions/stale.json")}).value();
  const PlanDiff diff = DiffFleet();
  EXPECT_FALSE(diff.is_resume);
  EXPECT_THAT(diff.unlisted_jobs, ElementsAre("Job default/ceo-demo"));
  EXPECT_THAT(diff.newly_due_nodes, ElementsAre("train-2"));
  EXPECT_EQ(diff.violations.size(), 3);
  EXPECT_THAT(ToTable(plan_), StartsWith("YES"));
  EXPECT_THAT(ToTable(plan_, diff),
              AllOf(StartsWith("NO"), Not(HasSubstr("within every budget")),
                    HasSubstr("Job default/ceo-demo"), HasSubstr("train-2")));
}

TEST_F(PlanDiffTest, FreshPlanHasNoDifferenceOnRandomFleets) {
  for (uint64_t seed = 1; seed <= 1000 && !HasFailure(); ++seed) {
    const RandomCase random = MakeRandomCase(seed);
    const v1::Plan plan = MakePlan(random.fleet, random.request).value();
    const absl::Time now = FromProto(plan.request().now());
    EXPECT_EQ(ToTable(DiffPlan(random.fleet, plan, {}, now).value()), "")
        << "seed " << seed;
  }
}

TEST_F(PlanDiffTest, ListsChangesWithinThePlanAndItsSelectionOnly) {
  AddNodes(fleet_, WithPendingEvent(GpuNode("", "a")), 4);
  request_.mutable_selection()->add_pools("a");
  Start();
  AddDeployment(fleet_, "chat", {"a-000"});
  // The event of a-001 is cancelled, so its job is not stopped.
  Add(fleet_, GpuNode("a-001", "a"));
  AddJob(fleet_, "spared", {"a-001"});
  Add(fleet_, Removal{.kind = "Node", .name = "a-002"});
  AddJob(fleet_, "stopped", {"a-003"});
  Add(fleet_, WithPendingEvent(GpuNode("a-new", "a")));
  Add(fleet_, WithPendingEvent(GpuNode("b-new", "b")));

  const PlanDiff diff = DiffFleet();
  EXPECT_THAT(diff.unlisted_jobs, ElementsAre("Job default/stopped"));
  EXPECT_THAT(diff.unlisted_services, ElementsAre("Deployment default/chat"));
  EXPECT_THAT(diff.newly_due_nodes, ElementsAre("a-new"));
  EXPECT_THAT(diff.obsolete_nodes, ElementsAre("a-001", "a-002"));
}

TEST_F(PlanDiffTest, FragilePodIsAViolationUnlessItMayBeLost) {
  AddNodes(fleet_, WithPendingEvent(GpuNode("")), 1);
  const Fleet idle_fleet = fleet_;
  for (const bool allow_pod_loss : {false, true}) {
    fleet_ = idle_fleet;
    policy_.set_allow_pod_loss(allow_pod_loss);
    Start();
    Add(fleet_, BarePod("notebook", "gpu-000"));
    const PlanDiff diff = DiffFleet();
    EXPECT_EQ(diff.unlisted_jobs.size(), allow_pod_loss ? 1 : 0);
    EXPECT_EQ(std::ranges::contains(diff.violations, v1::Violation::POD_BLOCKS,
                                    &v1::Violation::kind),
              !allow_pod_loss);
  }
}

TEST_F(PlanDiffTest, RunsOwnChangesAreNoDifferenceAfterAnyAction) {
  AddService(4, 1);
  AddJob(fleet_, "train",
         AddNodes(fleet_, WithPendingEvent(GpuNode("", "train")), 2));
  Start();
  AdvanceTime(absl::Hours(72));
  EXPECT_EQ(ToTable(DiffSimulator()), "");
  int comparison_count = 0;
  intercept_ = [&](const v1::Action& action) {
    const v1::ActionResult result = simulator_->Apply(action);
    const PlanDiff diff = DiffSimulator();
    EXPECT_TRUE(diff.is_resume);
    EXPECT_EQ(ToTable(diff), "") << action.id();
    ++comparison_count;
    return result;
  };
  EXPECT_TRUE(RunPlan().ok());
  EXPECT_GT(comparison_count, 20);
  EXPECT_EQ(ToTable(DiffSimulator()), "");
}

TEST_F(PlanDiffTest, ResumeShowsWhatArrivedOnWaitingNodes) {
  AddNodes(fleet_, WithPendingEvent(GpuNode("")), 3);
  policy_.set_batch_size(1);
  Start();
  RunUntil(v1::Action::kStartMaintenance);
  fleet_ = simulator_->fleet();
  AddJob(fleet_, "late", {"gpu-001"});
  Add(fleet_, BarePod("notebook", "gpu-002"));

  const PlanDiff diff = DiffPlan(fleet_, plan_, store_.progress, kNow).value();
  EXPECT_TRUE(diff.is_resume);
  EXPECT_THAT(diff.unlisted_jobs, ElementsAre("Job default/late"));
  EXPECT_THAT(diff.obsolete_nodes, IsEmpty());
  ASSERT_EQ(diff.violations.size(), 1);
  EXPECT_THAT(diff.violations[0].message(), HasSubstr("default/notebook"));
}

TEST_F(PlanDiffTest, RevisedPlanAndAbortedRunAreNotResumes) {
  AddService(2, 1);
  Start();
  RunUntil(v1::Action::kCordon);
  const v1::Plan original_plan = plan_;
  plan_.mutable_request()->mutable_policy()->set_batch_size(1);
  EXPECT_FALSE(DiffSimulator().is_resume);
  plan_ = original_plan;
  EXPECT_TRUE(DiffSimulator().is_resume);
  AbortRun();
  EXPECT_FALSE(DiffSimulator().is_resume);
}

}  // namespace
}  // namespace hostwave::test
