// Runs in which a job joined nodes that the budgets no longer allow to be down
// together.

#include "fixtures/simulation_fixture.h"

namespace hostwave::test {
namespace {

using testing::Each;
using testing::SizeIs;
using v1::Action;

class Splitting : public SimulationTest {
 protected:
  // By the run's start the job has ended, and a model has filled its nodes.
  void StartAfterTheJob() {
    AddJob(fleet_, "train", nodes_);
    Start();
    for (int i = 0; i < std::ssize(nodes_); ++i) {
      Inject(Removal{"Pod", "default", JobPod("train", i, "").name});
      Inject(DeploymentPod("llama", "llama-" + nodes_[i], nodes_[i]));
    }
    Inject(MaxUnavailable("llama", 1));
  }

  void ExpectEachTriggeredOnce(const v1::RunReport& report) {
    EXPECT_TRUE(report.ok()) << report.summary();
    EXPECT_THAT(GetOutcomes(report), Each(v1::Unit::SUCCEEDED));
    EXPECT_EQ(CountActions(Action::kStartMaintenance), report.units_size());
    ExpectClean();
  }

  const Names nodes_ = AddNodes(fleet_, WithPendingEvent(GpuNode("")), 3);
};

TEST_F(Splitting, EachNodeBecomesItsOwnUnit) {
  StartAfterTheJob();
  ASSERT_EQ(plan_.tasks_size(), 1);
  const v1::RunReport report = RunPlan();
  EXPECT_THAT(report.units(), SizeIs(3));
  ExpectEachTriggeredOnce(report);
}

TEST_F(Splitting, ThePartsPersistAcrossACrash) {
  StartAfterTheJob();
  RunUntil(Action::kStartMaintenance);
  RunUntil(Action::kStartMaintenance);
  ExpectEachTriggeredOnce(RunPlan());
}

TEST_F(Splitting, AfterAnAbortEachPartRestartsWithItsOwnNodes) {
  StartAfterTheJob();
  RunUntil(Action::kCordon);
  AbortRun();
  const v1::RunReport report = RunPlan();
  for (const v1::Unit& unit : report.units())
    EXPECT_THAT(unit.nodes(), SizeIs(1));
  ExpectEachTriggeredOnce(report);
}

TEST_F(Splitting, ADependentOfTheMergedUnitWaitsForEveryPart) {
  const Names other =
      AddNodes(fleet_, WithPendingEvent(GpuNode("", "other")), 1);
  StartAfterTheJob();
  ASSERT_EQ(plan_.tasks(1).nodes(0), other[0]);
  plan_.mutable_tasks(1)->add_after(plan_.tasks(0).id());
  RunUntil(Action::kStartMaintenance);
  RunPlan();
  EXPECT_EQ(GetActions(Action::kCordon).back().action.cordon().name(),
            other[0]);
}

}  // namespace
}  // namespace hostwave::test
