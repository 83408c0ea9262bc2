#include <string>

#include "fixtures/planner_fixture.h"

namespace hostwave::test {
namespace {

using Budgets = PlannerTest;

TEST_F(Budgets, WavesMeetTheBoundAndNameItsBudget) {
  AddDeployment(fleet_, "llama", AddDue("serve", 10));
  Add(fleet_, MaxUnavailable("llama", 3));
  const v1::Plan plan = Plan();
  EXPECT_THAT(GetWaveSizes(plan), ElementsAre(3, 3, 3, 1));
  EXPECT_EQ(plan.lower_bound_waves(), 4);
  EXPECT_EQ(plan.limiting_budget(), "PDB default/llama");
  EXPECT_EQ(plan.workloads(0).lowest_available(), 7);
  EXPECT_EQ(WhatIf(fleet_, Request("{}"), "")->waves(), 3);
  EXPECT_EQ(WhatIf(fleet_, Request("{}"), "default/llama", 2)->waves(), 2);
  EXPECT_THAT(WhatIf(fleet_, Request("{}"), "lama").status().ToString(),
              HasSubstr("PDB default/llama"));
}

TEST_F(Budgets, AWorkloadWithNoBudgetLosesAQuarter) {
  AddDeployment(fleet_, "llama", AddDue("serve", 8));
  EXPECT_THAT(GetWaveSizes(Plan()), ElementsAre(2, 2, 2, 2));
}

TEST_F(Budgets, ADefaultBudgetCoversTheLargestShareInOneUnit) {
  const Names nodes = AddDue("serve", 2);
  AddDeployment(fleet_, "llama", {nodes[0], nodes[0], nodes[1], nodes[1]}, 4);
  EXPECT_THAT(GetWaveSizes(Plan()), ElementsAre(1, 1));
}

TEST_F(Budgets, ASingleReplicaIsListedWithItsHoursAndItsData) {
  AddDeployment(fleet_, "solo", AddDue("serve", 1));
  EditPod("solo-0", [](Pod& pod) { pod.disk_empty_dir = true; });
  const v1::Plan plan = Plan();
  EXPECT_TRUE(plan.ok());
  EXPECT_NEAR(plan.workloads(0).hours_out(), 5, 0.1);
  EXPECT_TRUE(plan.workloads(0).loses_data());
}

TEST_F(Budgets, UnknownNodesGoInTheSmallestBatchesThatMeetTheDeadline) {
  AddDue("a", 50);
  AddDue("b", 50);
  EXPECT_EQ(GetWaveSizes(PlanWithoutDaemonSet("{}")), std::vector<int>(10, 10));
  const v1::Plan plan =
      PlanWithoutDaemonSet("{strategy: rolling, deadline: 48h}");
  EXPECT_TRUE(plan.ok());
  EXPECT_THAT(GetWaveSizes(plan),
              ElementsAre(12, 12, 12, 12, 12, 12, 12, 12, 4));
  EXPECT_EQ(plan.sizing().maintenance_blocks(), 12);
  EXPECT_EQ(plan.sizing().min_batch_size(), 9);
  EXPECT_EQ(plan.sizing().needed_batch_size(), 12);
  EXPECT_EQ(plan.waves(0).pools(0).nodes(), 6);
}

TEST_F(Budgets, UnknownNodesNeverExceedAQuarterByDefault) {
  AddDue("a", 100);
  const v1::Plan plan =
      PlanWithoutDaemonSet("{strategy: rolling, deadline: 6h}");
  EXPECT_FALSE(plan.ok());
  EXPECT_EQ(GetWaveSizes(plan), std::vector<int>(4, 25));
  EXPECT_THAT(plan.late(0).fix(), HasSubstr("batch_size to 100"));
  EXPECT_THAT(GetWaveSizes(PlanWithoutDaemonSet("batch_size: 50")),
              ElementsAre(50, 50));
  EXPECT_THAT(GetWaveSizes(PlanWithoutDaemonSet("strategy: parallel")),
              ElementsAre(100));
}

TEST_F(Budgets, UnknownNodesGoFasterWhereTheirOwnDatesNeedIt) {
  for (const std::string& node : AddDue("a", 100)) SetDue(node, 21);
  EXPECT_EQ(GetWaveSizes(PlanWithoutDaemonSet("{}")), std::vector<int>(5, 20));
}

TEST_F(Budgets, FloorsKeepBothHalvesOfEachModel) {
  const auto serve = [&](const std::string& role) {
    AddDeployment(fleet_, role, AddDue(role, 4));
    for (int i = 0; i < 4; ++i) {
      EditPod(role + "-" + std::to_string(i), [&](Pod& pod) {
        pod.labels = pod.labels.With("model", "m").With("role", role);
      });
    }
  };
  serve("prefill");
  serve("decode");
  const v1::Plan plan = Plan("floors: [{labels: [model, role], keep: 2}]");
  EXPECT_THAT(GetWaveSizes(plan), ElementsAre(4, 4));
  EXPECT_EQ(plan.waves(0).pools(0).nodes(), 2);
  EXPECT_EQ(Plan("floors: [{labels: model, keep_percent: 80}]").waves_size(),
            8);
}

TEST_F(Budgets, CapsHoldPerFleetPoolZoneAndLabel) {
  for (const char* pool : {"a", "b"}) {
    for (const char* zone : {"z1", "z2", "z3"}) AddDue(pool, 2, zone);
  }
  EXPECT_EQ(Plan("caps: [{max_nodes: 5}]").waves_size(), 3);
  EXPECT_EQ(Plan("caps: [{per: pool, max_nodes: 1}]").waves_size(), 6);
  EXPECT_EQ(Plan("caps: [{per: zone, max_percent: 50}]").waves_size(), 2);
  EXPECT_EQ(Plan("caps: [{per: topology.kubernetes.io/zone, max_nodes: 1}]")
                .waves_size(),
            4);
}

TEST_F(Budgets, ParallelIsNotOkWhereItBreaksABudget) {
  AddDeployment(fleet_, "llama", AddDue("serve", 4));
  AddJob(fleet_, "train", AddDue("train", 4));
  Add(fleet_, MaxUnavailable("llama", 1));
  const v1::Plan plan = Plan("strategy: parallel");
  EXPECT_FALSE(plan.ok());
  EXPECT_EQ(plan.blocked(0).reason(), v1::PARALLEL_BREAKS_BUDGET);
  EXPECT_THAT(GetWaveSizes(plan), ElementsAre(4));
  EXPECT_THAT(
      GetWaveSizes(Plan(
          "{strategy: parallel, pools: [{name: serve, strategy: rolling}]}")),
      ElementsAre(5, 1, 1, 1));
}

TEST_F(Budgets, ACanaryGoesFirstAndAlone) {
  AddDue("idle", 6);
  const v1::Plan plan = Plan("canary_nodes: 2");
  EXPECT_THAT(GetWaveSizes(plan), ElementsAre(2, 4));
  EXPECT_EQ(plan.tasks(5).after_size(), 2);
}

TEST_F(Budgets, OneStuckNodeGetsItsSmallestFixAndStopsNoOther) {
  const Names nodes = AddDue("serve", 3);
  AddDeployment(fleet_, "llama", {nodes[0], nodes[0]}, 4);
  AddDeployment(fleet_, "other", {nodes[1], nodes[2]});
  Add(fleet_, MaxUnavailable("llama", 1));
  const v1::Plan plan = Plan();
  EXPECT_THAT(GetWaveSizes(plan), ElementsAre(1, 1));
  EXPECT_EQ(plan.blocked(0).message(),
            "PDB default/llama allows 1 but node serve-000 holds 2");
  EXPECT_THAT(plan.blocked(0).fix(), HasSubstr("raise maxUnavailable to 2"));
  EXPECT_TRUE(Plan("override_budgets: default/llama").ok());
}

TEST_F(Budgets, AFixCoversEachBudgetThatIsTooSmall) {
  const std::string node = AddDue("serve", 1)[0];
  AddDeployment(fleet_, "gemma", {node, node}, 1);
  AddDeployment(fleet_, "llama", {node, node, node}, 1);
  Add(fleet_, MaxUnavailable("gemma", 1));
  Add(fleet_, MaxUnavailable("llama", 1));
  EXPECT_THAT(Plan().blocked(0).fix(),
              testing::ContainsRegex(
                  "to 2.*for PDB default/llama, raise maxUnavailable to 3"));
}

TEST_F(Budgets, AnEmptyNodeIsNoFixUnderTheParallelStrategy) {
  const std::string node = AddDue("serve", 1)[0];
  AddDeployment(fleet_, "llama", {node, node}, 4);
  Add(fleet_, MaxUnavailable("llama", 1));
  EXPECT_THAT(Plan().blocked(0).fix(), HasSubstr("node with free capacity"));
  EXPECT_EQ(Plan("strategy: parallel").blocked(0).fix(),
            "raise maxUnavailable to 2");
}

TEST_F(Budgets, AFloorIsNeverLoweredToAnInvalidValue) {
  AddDeployment(fleet_, "solo", AddDue("a", 1));
  EXPECT_EQ(Plan("floors: [{labels: app, keep: 1}]").blocked(0).fix(),
            "remove the floor");
}

TEST_F(Budgets, DistinguishesPermanentFromTemporaryBlocks) {
  AddDeployment(fleet_, "solo", AddDue("a", 1));
  Add(fleet_, MinAvailable("solo", 1));
  AddDeployment(fleet_, "llama", AddDue("b", 2));
  Add(fleet_, MaxUnavailable("llama", 1));
  EditPod("llama-1", [](Pod& pod) { pod.ready = false; });
  const v1::Plan plan = Plan();
  ASSERT_EQ(plan.blocked_size(), 2);
  EXPECT_TRUE(plan.blocked(0).permanent());
  EXPECT_THAT(plan.blocked(0).fix(), HasSubstr("lower minAvailable to 0"));
  EXPECT_EQ(plan.blocked(1).reason(), v1::BUDGET_SPENT);
  EXPECT_FALSE(plan.blocked(1).permanent());
}

TEST_F(Budgets, APodUnderTwoPdbsIsReportedWhilePlanning) {
  AddDeployment(fleet_, "llama", AddDue("serve", 2));
  Pdb pdb = MaxUnavailable("llama", 2);
  Add(fleet_, pdb);
  pdb.name = "twin";
  Add(fleet_, pdb);
  const v1::Refusal refusal = Plan().blocked(0);
  EXPECT_EQ(refusal.reason(), v1::OVERLAPPING_BUDGETS);
  EXPECT_TRUE(refusal.permanent());
}

TEST_F(Budgets, BrokenReplicasAreNamedAndOverriddenOnlyOnRequest) {
  AddDeployment(fleet_, "llama", AddDue("serve", 2));
  Add(fleet_, MaxUnavailable("llama", 1));
  for (const char* name : {"llama-0", "llama-1"}) {
    EditPod(name, [](Pod& pod) { pod.ready = false; });
  }
  const v1::Refusal refusal = Plan().blocked(0);
  EXPECT_EQ(refusal.reason(), v1::UNHEALTHY_POD);
  EXPECT_THAT(refusal.message(), HasSubstr("default/llama-0"));
  EXPECT_TRUE(Plan("override_budgets: default/llama").ok());
}

TEST_F(Budgets, APdbOverAJobAllowsNothingUntilTheJobEnds) {
  AddJob(fleet_, "train", AddDue("train", 2));
  Add(fleet_, MaxUnavailable("train", 2));
  const v1::Refusal refusal = Plan().blocked(0);
  EXPECT_EQ(refusal.reason(), v1::BUDGET_UNCOMPUTABLE);
  EXPECT_THAT(refusal.fix(), HasSubstr("when_idle"));
  EXPECT_EQ(Plan("when_idle: true").tasks(0).waits_for_size(), 2);
}

TEST_F(Budgets, ABarePodBlocksUnlessItIsFinishedOrMayBeLost) {
  Add(fleet_, BarePod("notebook", AddDue("a", 1)[0], 8));
  EXPECT_EQ(Plan().blocked(0).reason(), v1::FRAGILE_POD);
  EXPECT_TRUE(Plan("allow_pod_loss: true").ok());
  EditPod("notebook", [](Pod& pod) { pod.phase = PodPhase::kSucceeded; });
  EXPECT_TRUE(Plan().ok());
}

TEST_F(Budgets, ABadPolicyNamesItsField) {
  AddDeployment(fleet_, "llama", AddDue("a", 1));
  for (const auto& [policy, field] :
       {std::pair{"floors: [{labels: model}]", "floors[0]"},
        {"caps: [{max_percent: 101}]", "caps[0]"},
        {"skip_nodes: typo", "skip_nodes"},
        {"floors: [{labels: modle, keep: 1}]", "modle"},
        {"caps: [{per: Pool, max_nodes: 1}]", "Pool"},
        {"floors: [{selector: app=lama, keep: 1}]", "app=lama"},
        {"caps: [{selector: tpyo=x, max_nodes: 1}]", "tpyo=x"},
        {"batch_size:", "batch_size: it has no value"},
        {"skip_selector: 'a in'", "skip_selector"},
        {"deadline: soon", "deadline"},
        {"upgrade_to: newest", "upgrade_to"},
        {"windows: [{days: Sat, time_zone: Mars}]", "time_zone"},
        {"durations: {maintenance: 0s}", "maintenance"}}) {
    absl::Status error = ParsePolicy(policy, "policy").status();
    if (error.ok()) error = MakePlan(fleet_, Request(policy)).status();
    EXPECT_THAT(error.ToString(), HasSubstr(field));
  }
}

TEST_F(Budgets, ATerminatingPodWithAReplacementIsNotAwaited) {
  AddDeployment(fleet_, "llama", AddDue("serve", 3));
  Pod old = DeploymentPod("llama", "llama-old",
                          AddNodes(fleet_, GpuNode("", "other"), 1)[0]);
  old.terminating = true;
  Add(fleet_, old);
  Add(fleet_, MinAvailable("llama", 3));
  const v1::Refusal refusal = Plan().blocked(0);
  EXPECT_EQ(refusal.reason(), v1::BUDGET_TOO_SMALL);
  EXPECT_THAT(refusal.fix(), HasSubstr("lower minAvailable to 2"));
}

TEST_F(Budgets, AStaleStatusIsNotAttributedToThePodsOrTheLimit) {
  AddDeployment(fleet_, "llama", AddDue("serve", 3));
  for (Pdb pdb : {MaxUnavailable("llama", 1), MinAvailable("llama", 2)}) {
    pdb.status = Pdb::Status{};
    if (pdb.min_available)
      pdb.status = {.desired_healthy = 2, .expected_pods = 1};
    Add(fleet_, pdb);
    const v1::Refusal refusal = Plan().blocked(0);
    EXPECT_THAT(refusal.message(), HasSubstr("yet to count 3 healthy pods"));
    EXPECT_FALSE(refusal.permanent());
  }
}

}  // namespace
}  // namespace hostwave::test
