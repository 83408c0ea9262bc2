#include "hostwave/ledger.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "disruption/live_ledger.h"
#include "gtest/gtest.h"
#include "support/builders.h"
#include "support/random_fleet.h"

namespace hostwave::test {
namespace {

// One replica of llama on each of `count` nodes, under `pdb`.
Fleet MakeServingFleet(int count, const Pdb& pdb) {
  Fleet fleet;
  AddDeployment(fleet, "llama", AddNodes(fleet, GpuNode(""), count));
  AddDaemonSet(fleet);
  Add(fleet, pdb);
  return fleet;
}

Pod GetPod(const Fleet& fleet, const std::string& name) {
  return fleet.pod(fleet.FindPod("default", name).value());
}

TEST(Ledger, AdmitsUntilTheBudgetIsExhaustedAndAgainOnRelease) {
  Ledger ledger =
      Ledger::Create(MakeServingFleet(4, MaxUnavailable("llama", 2))).value();
  EXPECT_TRUE(ledger.TryAdmit({"gpu-000"})->admitted());
  EXPECT_TRUE(ledger.TryAdmit({"gpu-001"})->admitted());
  const v1::Refusal refusal = ledger.TryAdmit({"gpu-002"})->refusal();
  EXPECT_EQ(refusal.reason(), v1::BUDGET_SPENT);
  EXPECT_EQ(refusal.budget(), "PDB default/llama");
  EXPECT_FALSE(refusal.permanent());
  EXPECT_EQ(ledger.TryAdmit({"gpu-000"})->refusal().reason(), v1::ALREADY_HELD);
  ASSERT_TRUE(ledger.Release({"gpu-000"}).ok());
  EXPECT_TRUE(ledger.Check({"gpu-002"})->admitted());
  EXPECT_TRUE(absl::IsNotFound(ledger.Check({"nowhere"}).status()));
}

TEST(Ledger, ASlowReplicaHoldsItsBudgetAfterRelease) {
  const Fleet fleet = MakeServingFleet(4, MaxUnavailable("llama", 1));
  Ledger ledger = Ledger::Create(fleet).value();
  ASSERT_TRUE(ledger.TryAdmit({"gpu-000"})->admitted());
  Pod pod = GetPod(fleet, "llama-0");
  pod.ready = false;
  ASSERT_TRUE(ledger.Apply(pod).ok());
  ASSERT_TRUE(ledger.Release({"gpu-000"}).ok());
  EXPECT_FALSE(ledger.Check({"gpu-001"})->admitted());
  pod.ready = true;
  ASSERT_TRUE(ledger.Apply(pod).ok());
  EXPECT_TRUE(ledger.Check({"gpu-001"})->admitted());
}

TEST(Ledger, AnExternallyDisruptedNodeCountsAgainstTheBudget) {
  Ledger ledger =
      Ledger::Create(MakeServingFleet(4, MaxUnavailable("llama", 1))).value();
  Node node = GpuNode("gpu-003");
  node.maintenance_active = true;
  ASSERT_TRUE(ledger.Apply(node).ok());
  EXPECT_FALSE(ledger.Check({"gpu-000"})->admitted());
}

TEST(Ledger, ADeletedHeldNodeCountsUntilItsRelease) {
  v1::Policy policy;
  policy.set_batch_size(1);
  Ledger ledger =
      Ledger::Create(MakeServingFleet(4, MaxUnavailable("llama", 4)), policy)
          .value();
  ASSERT_TRUE(ledger.TryAdmit({"gpu-000"})->admitted());
  ASSERT_TRUE(ledger.Apply(Removal{"Node", "", "gpu-000"}).ok());
  EXPECT_EQ(ledger.Check({"gpu-001"})->refusal().budget(), "batch size");
  ASSERT_TRUE(ledger.Release({"gpu-000"}).ok());
  EXPECT_TRUE(ledger.Check({"gpu-001"})->admitted());
}

TEST(Ledger, ANodeExpandsToItsSlice) {
  Fleet fleet;
  AddNodes(fleet, TpuNode(""), 4);
  EXPECT_EQ(Ledger::Create(fleet)->TryAdmit({"tpu-002"})->nodes_size(), 4);
}

TEST(Ledger, BothPercentagesOfAPdbRoundUp) {
  EXPECT_EQ(
      Ledger::Create(MakeServingFleet(3, MaxUnavailable("llama", 40, true)))
          ->Budgets()[0]
          .allowance(),
      2);
  EXPECT_EQ(Ledger::Create(MakeServingFleet(3, MinAvailable("llama", 40, true)))
                ->Budgets()[0]
                .allowance(),
            1);
}

TEST(Ledger, ACurrentStatusCountsPodsThatTheInputLacks) {
  Pdb pdb = MinAvailable("llama", 8);
  pdb.status = {.disruptions_allowed = 2,
                .current_healthy = 10,
                .desired_healthy = 8,
                .expected_pods = 10};
  EXPECT_EQ(Ledger::Create(MakeServingFleet(3, pdb))->Budgets()[0].allowance(),
            2);
}

TEST(Ledger, AStatusThatLagsBehindThePodsFreesNothing) {
  Pdb pdb = MaxUnavailable("llama", 1);
  pdb.status = {.disruptions_allowed = 1,
                .current_healthy = 4,
                .desired_healthy = 3,
                .expected_pods = 4};
  Ledger ledger = Ledger::Create(MakeServingFleet(4, pdb)).value();
  ASSERT_TRUE(ledger.Apply(Removal{"Pod", "default", "llama-0"}).ok());
  ASSERT_TRUE(ledger.Apply(pdb).ok());
  EXPECT_FALSE(ledger.Check({"gpu-001"})->admitted());
}

TEST(Ledger, AFailedStatusOverridesTheLocalCount) {
  Pdb pdb = MaxUnavailable("llama", 2);
  pdb.status = {.sync_failed = true};
  EXPECT_EQ(Ledger::Create(MakeServingFleet(4, pdb))
                ->Check({"gpu-000"})
                ->refusal()
                .reason(),
            v1::BUDGET_UNCOMPUTABLE);
}

TEST(Ledger, CapacityThatAPendingPodNeedsIsNotGuaranteed) {
  Fleet fleet;
  AddNodes(fleet, GpuNode(""), 2);
  AddDaemonSet(fleet);
  AddDeployment(fleet, "llama", {"gpu-000", "gpu-000"}, 4);
  Add(fleet, MaxUnavailable("llama", 1));
  Ledger ledger = Ledger::Create(fleet).value();
  EXPECT_EQ(ledger.Check({"gpu-000"})->moves_size(), 1);
  Pod queued = JobPod("train", 0, "");
  queued.phase = PodPhase::kPending;
  queued.ready = false;
  ASSERT_TRUE(ledger.Apply(queued).ok());
  EXPECT_EQ(ledger.Check({"gpu-000"})->refusal().reason(),
            v1::BUDGET_TOO_SMALL);
}

TEST(Ledger, ThreadsNeverExceedTheBudget) {
  Ledger ledger =
      Ledger::Create(MakeServingFleet(32, MaxUnavailable("llama", 3))).value();
  std::atomic<int> admitted = 0;
  {
    std::vector<std::jthread> threads;
    for (int i = 10; i < 26; ++i) {
      threads.emplace_back([&, i] {
        if (ledger.TryAdmit({"gpu-0" + std::to_string(i)})->admitted())
          ++admitted;
      });
    }
  }
  EXPECT_EQ(admitted, 3);
}

std::map<std::string, std::pair<int, int>> GetBudgetCounts(LiveLedger& ledger) {
  std::map<std::string, std::pair<int, int>> counts;
  for (const v1::Budget& budget : ledger.DescribeBudgets()) {
    if (budget.kind() == v1::Budget::UNKNOWN_NODES) continue;
    counts[budget.name()] = {budget.available(), budget.allowance()};
  }
  return counts;
}

Change MakeRandomChange(const Fleet& fleet, std::mt19937& random) {
  const std::vector<NodeId> nodes = fleet.nodes().ids();
  const std::vector<PodId> pods = fleet.pods();
  Node node = fleet.node(nodes[random() % nodes.size()]);
  if (pods.empty() || random() % 4 == 0) {
    node.ready = !node.ready;
    return node;
  }
  if (!fleet.pdbs().empty() && random() % 8 == 0) {
    return Removal{"PodDisruptionBudget", fleet.pdbs()[0]->ns,
                   fleet.pdbs()[0]->name};
  }
  Pod pod = fleet.pod(pods[random() % pods.size()]);
  switch (random() % 4) {
    case 0:
      pod.ready = !pod.ready;
      break;
    case 1:
      pod.node = node.name;
      break;
    case 2:
      pod.terminating = true;
      break;
    default:

      pod.name += "-again";
      pod.ready = false;
  }
  return pod;
}

TEST(Ledger, IncrementalUpdatesEqualAFullRebuild) {
  int compared_count = 0;
  for (int seed = 0; seed < 400; ++seed) {
    const RandomCase random_case = MakeRandomCase(seed);
    Fleet fleet = random_case.fleet;
    for (const Pdb* pdb : random_case.fleet.pdbs()) {
      Pdb without_status = *pdb;
      without_status.status.reset();
      Add(fleet, without_status);
    }
    const Rules rules = Rules::Compile(random_case.request.policy()).value();
    LiveLedger followed(fleet, rules);
    std::mt19937 random(seed);
    for (int step = 0; step < 30; ++step) {
      ASSERT_TRUE(
          followed.Apply(MakeRandomChange(followed.fleet(), random)).ok());
    }
    LiveLedger fresh(followed.fleet(), rules);
    // Only the incrementally updated ledger knows that such a workload was
    // Ready.
    if (std::ranges::any_of(fresh.fleet().pods(), [&](PodId pod) {
          return fresh.workloads().pod(pod).healthy &&
                 !fresh.fleet().pod(pod).ready;
        })) {
      continue;
    }
    ASSERT_EQ(GetBudgetCounts(followed), GetBudgetCounts(fresh))
        << "seed " << seed;
    ++compared_count;
  }
  EXPECT_GT(compared_count, 200);
}

}  // namespace
}  // namespace hostwave::test
