// Small dumps of real frameworks, each planned, verified and simulated.

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/file.h"
#include "base/times.h"
#include "fixtures/simulation_fixture.h"
#include "hostwave/load.h"
#include "hostwave/plan.h"
#include "hostwave/request.h"
#include "support/paths.h"

namespace hostwave::test {
namespace {

using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Property;
using v1::Action;

class Regression : public testing::Test {
 protected:
  using Renames = std::vector<std::pair<std::string, std::string>>;

  // `renames` turn a known framework into an unknown one.
  void Run(const std::string& name, const std::string& policy = "{}",
           const Renames& renames = {}) {
    const std::string dump =
        ReadFile(GetSourcePath(
                     absl::StrCat("tests/data/regressions/", name, ".json")))
            .value();
    fleet_ = ParseFleet(absl::StrReplaceAll(dump, renames), name).value();
    v1::PlanRequest request;
    *request.mutable_now() = ToProto(kNow + absl::Hours(9));
    *request.mutable_policy() = ParsePolicy(policy, "policy").value();
    plan_ = MakePlan(fleet_, request).value();
    const v1::Verification verification = Verify(fleet_, plan_).value();
    EXPECT_TRUE(verification.sound()) << verification.summary();
    events_.clear();
    report_ = Simulate(fleet_, plan_,
                       {.on_event =
                            [this](const v1::RunEvent& event) {
                              events_.push_back(event);
                            }})
                  .value();
  }

  // The plan and its simulation are ok, and the waves have these sizes.
  void ExpectWaves(const std::vector<int>& expected_sizes) const {
    std::vector<int> sizes;
    for (const v1::Wave& wave : plan_.waves())
      sizes.push_back(wave.nodes_size());
    EXPECT_EQ(sizes, expected_sizes);
    EXPECT_TRUE(plan_.ok()) << plan_.summary();
    EXPECT_TRUE(report_.ok()) << report_.summary();
  }

  void ExpectBlocked(v1::Reason reason, const std::string& message) const {
    EXPECT_FALSE(plan_.ok());
    EXPECT_FALSE(report_.ok());
    EXPECT_THAT(plan_.blocked(), Each(Property(&v1::Refusal::reason, reason)));
    EXPECT_THAT(plan_.blocked(),
                Contains(Property(&v1::Refusal::message, HasSubstr(message))));
  }

  void ExpectNote(const std::string& text) const {
    EXPECT_THAT(plan_.notes(),
                Contains(Property(&v1::Note::text, HasSubstr(text))));
  }

  std::vector<v1::RunEvent> FindActions(Action::KindCase kind) const {
    std::vector<v1::RunEvent> found = events_;
    std::erase_if(found, [&](const v1::RunEvent& event) {
      return event.action().kind_case() != kind;
    });
    return found;
  }

  int GetLowestAvailable() const {
    return report_.audit().availability(0).lowest_available();
  }

  Fleet fleet_;
  v1::Plan plan_;
  v1::RunReport report_;
  std::vector<v1::RunEvent> events_;
};

TEST_F(Regression, AQuotaGroupIsNotAReplica) {
  Run("statefulset-under-kueue");
  ExpectWaves({2, 2, 2, 2});
  EXPECT_EQ(GetLowestAvailable(), 6);
  Run("statefulset-under-kueue", "{}", {{"StatefulSet", "MadeUpSet"}});
  ExpectWaves({2, 2, 2, 2});
  ExpectNote("hostwave does not know their owner's kind");
}

TEST_F(Regression, AServicePlacedByKueuesTopologyAwareSchedulingBlocks) {
  Run("statefulset-under-kueue", "{}",
      {{"pod-group-serving", "podset-unconstrained-topology"}});
  ExpectBlocked(v1::FRAGILE_POD, "topology-aware");
}

TEST_F(Regression, AGroveReplicaSpansItsCliques) {
  Run("grove-multinode");
  ExpectWaves({2, 2, 2});
  EXPECT_EQ(GetLowestAvailable(), 2);
}

TEST_F(Regression, OwnersThatShareAnInstanceLabelShareADefaultBudget) {
  Run("grove-multinode", "{}",
      {{"PodClique", "MadeUpPart"},
       {"grove.io/podcliquescalinggroup-replica-index", "example.com/index"},
       {"grove.io/podcliquescalinggroup", "app.kubernetes.io/instance"}});
  ExpectWaves({1, 1, 1, 1, 1, 1});
  EXPECT_EQ(plan_.limiting_budget(),
            "default budget of application ml/llm-0-dec");
}

TEST_F(Regression, AGangsRuleCanNameSeveralLabels) {
  Run("grove-multinode",
      "gangs: [{labels: [app.kubernetes.io/instance, example.com/index], "
      "serving: true}]",
      {{"PodClique", "MadeUpPart"},
       {"grove.io/podcliquescalinggroup-replica-index", "example.com/index"},
       {"grove.io/podcliquescalinggroup", "app.kubernetes.io/instance"}});
  ExpectWaves({2, 2, 2});
}

TEST_F(Regression, ServingGroupsGoOneAtATime) {
  for (const char* kind : {"ModelServing", "MadeUpServing"}) {
    Run("serving-pod-group", "{}", {{"ModelServing", kind}});
    ExpectWaves({2, 2, 2});
    EXPECT_EQ(plan_.workloads(0).kind(), v1::PodInfo::SERVING);
  }
}

TEST_F(Regression, AKServeHeadAndItsWorkersGoTogether) {
  Run("kserve-multinode");
  ExpectWaves({3});
}

TEST_F(Regression, PodsThatAreNeverReadyCountWhileRunning) {
  Run("ray-unready");
  ExpectWaves({1, 1, 1, 1});
  EXPECT_EQ(GetLowestAvailable(), 3);
  Run("ray-unready", "{}",
      {{"RayCluster", "MadeUpCluster"}, {"ray.io", "example.com"}});
  ExpectWaves({1, 1, 1, 1});
}

TEST_F(Regression, ARunOncePodBlocksOrIsAwaited) {
  for (const char* kind : {"Workflow", "MadeUpPipeline"}) {
    Run("argo-step", "{}", {{"Workflow", kind}});
    ExpectBlocked(v1::FRAGILE_POD, absl::StrCat("runs once under ", kind));
    Run("argo-step", "when_idle: true", {{"Workflow", kind}});
    EXPECT_THAT(plan_.tasks(0).waits_for(), ElementsAre("ml/tune-train-1"));
    EXPECT_THAT(FindActions(Action::kEvict), IsEmpty());
  }
}

TEST_F(Regression, ASparkDriverIsNotMoved) {
  Run("spark-driver");
  ExpectBlocked(v1::FRAGILE_POD, "ml/etl-driver runs once");
  EXPECT_THAT(FindActions(Action::kEvict), IsEmpty());
}

TEST_F(Regression, AHandshakePdbIsWaitedForAfterTheCordon) {
  const auto expect_handshake = [this] {
    ExpectWaves({1, 1});
    const std::vector<v1::RunEvent> evictions = FindActions(Action::kEvict);
    ASSERT_EQ(evictions.size(), 2);
    EXPECT_GT(FromProto(evictions[0].time()),
              FromProto(FindActions(Action::kCordon)[0].time()));
  };
  Run("slinky-busy");
  expect_handshake();
  const Renames unknown_names = {{"nodeset.slinky.slurm.net", "example.com"},
                                 {"NodeSet", "MadeUpWorkers"}};
  Run("slinky-busy", "handshake_budgets: [ml/slurm-workers]", unknown_names);
  expect_handshake();
  Run("slinky-busy", "{}", unknown_names);
  ExpectBlocked(v1::BUDGET_TOO_SMALL, "ml/slurm-workers");
}

TEST_F(Regression, AGpuReservationBlocksNothingAndItsSharersNeedAGpu) {
  Run("kai-fraction");
  ExpectWaves({1});
  EXPECT_THAT(plan_.tasks(0).moves(), IsEmpty());
  EXPECT_EQ(plan_.workloads(0).kind(), v1::PodInfo::SERVING);
}

TEST_F(Regression, AWrappedJobIsStoppedThroughItsWrapper) {
  Run("appwrapper");
  ExpectWaves({2});
  const std::vector<v1::RunEvent> suspensions = FindActions(Action::kSuspend);
  ASSERT_EQ(suspensions.size(), 1);
  EXPECT_EQ(suspensions[0].action().suspend().kind(), "AppWrapper");
  EXPECT_EQ(suspensions[0].action().suspend().uid(), "u-aw");
}

TEST_F(Regression, TheLeaderGoesFirstUnderARestartLimit) {
  Run("lws-restart-limit");
  ExpectWaves({1});
  EXPECT_EQ(FindActions(Action::kEvict).at(0).action().evict().name(), "m-0");
}

TEST_F(Regression, APodThatWouldNotBeRecreatedBlocks) {
  Run("ordered-statefulset");
  ExpectBlocked(v1::NOT_RECREATED, "m-0 is not Ready");
  Run("ordered-statefulset", "{}", {{"OrderedReady", "Parallel"}});
  EXPECT_TRUE(report_.ok()) << report_.summary();
}

TEST_F(Regression, APodThatToleratesTheCordonIsEvictedAFewTimes) {
  Run("tolerates-cordon");
  ExpectNote("tolerate the cordon");
  EXPECT_EQ(FindActions(Action::kEvict).size(), 3);
  EXPECT_FALSE(report_.ok());
  EXPECT_THAT(report_.summary(), HasSubstr("toleration {operator: Exists}"));
}

TEST_F(Regression, APendingPodTiesTheNodeThatItIsPinnedTo) {
  Run("pinned-pending", "batch_size: 2");
  ExpectWaves({2, 2});
  EXPECT_THAT(plan_.waves(),
              Contains(Property(&v1::Wave::nodes, ElementsAre("g0", "g3"))));
}

TEST_F(Regression, AnAnnotatedJobIsAwaitedUntilTheLastSafeTime) {
  Run("do-not-disrupt");
  ExpectWaves({1});
  ExpectNote("Job ml/run (karpenter.sh/do-not-disrupt)");
  const absl::Duration lead_time =
      FromProto(plan_.tasks(0).due()) -
      FromProto(FindActions(Action::kSuspend).at(0).time());
  EXPECT_EQ(lead_time, absl::Hours(1) + absl::Seconds(30));
}

TEST_F(Regression, CostCountsPhysicalGpus) {
  for (const auto& [name, gpu_count] :
       {std::pair("time-shared", 1), {"mig-mixed", 16}, {"dra-claims", 64}}) {
    Run(name);
    EXPECT_EQ(plan_.cost().floor_accelerator_hours(), 4 * gpu_count) << name;
    EXPECT_GT(report_.audit().lost_accelerator_hours(), 0.5 * gpu_count)
        << name;
    EXPECT_LT(report_.audit().lost_accelerator_hours(), 5 * gpu_count) << name;
  }
  Run("dra-claims", "{}", {{"a3-highgpu-8g", "n1-standard-96"}});
  ExpectNote("does not say how many accelerators");
}

TEST_F(Regression, AnA5xDomainIsOneUnit) {
  Run("a5x");
  ExpectWaves({18});
  ExpectNote("Widened beyond 25%");
}

TEST_F(Regression, LocalDataBlocksOrIsListed) {
  for (const char* name : {"local-volume-by-label", "ephemeral-volume"}) {
    Run(name);
    ExpectBlocked(v1::FRAGILE_POD, "uses the local volume");
  }
  Run("host-path");
  ExpectWaves({1});
  EXPECT_TRUE(plan_.workloads(0).loses_data());
}

TEST_F(Regression, OneOfTwoReplicasStaysUpWithNoPdb) {
  Run("no-pdb");
  ExpectWaves({1, 1});
  EXPECT_EQ(GetLowestAvailable(), 1);
}

TEST_F(Regression, CordonedNodesTakeNoPodsBack) {
  Run("cordoned-nodes");
  ExpectBlocked(v1::NO_CAPACITY_AFTER_RETURN, "no other node has capacity");
  EXPECT_EQ(plan_.blocked(0).fix(), "uncordon n3, or add capacity");
  EXPECT_EQ(report_.state(), v1::RUN_SUCCEEDED);
  Run("cordoned-in-window", "windows: [{from: '00:00', to: '06:00'}]");
  ExpectBlocked(v1::NO_CAPACITY_AFTER_RETURN, "someone else has cordoned");
  EXPECT_EQ(report_.audit().pods_killed(), 0);
}

TEST_F(Regression, AGroupIsStrandedByTheFirstUnitThatStopsIt) {
  Run("groups-on-cordoned-node");
  EXPECT_FALSE(plan_.ok());
  EXPECT_EQ(report_.state(), v1::RUN_SUCCEEDED) << report_.summary();
}

// The stored plan takes every node, so its run has to move groups. Their owner
// is not in the input, so the group count comes only from their pods.
TEST_F(Regression, AGroupThatIsTerminatingAfterItsEvictionHoldsItsBudget) {
  Run("groups-on-cordoned-node");
  const v1::Plan plan =
      LoadPlan(GetSourcePath(
                   "tests/data/regressions/groups-on-cordoned-node.plan.json"))
          .value();
  const v1::RunReport report = Simulate(fleet_, plan).value();
  EXPECT_GT(report.units_done(), 2);
  EXPECT_THAT(report.audit().broken_budgets(), IsEmpty());
}

TEST_F(Regression, SystemNamespacesAloneDoNotImplyIdleNodes) {
  Run("one-namespace-dump");
  EXPECT_EQ(plan_.seen().unknown_nodes(), 8);
  ExpectWaves({1, 1, 1, 1, 1, 1, 1, 1});
  ExpectNote("system namespaces only");
}

TEST_F(Regression, ASurgeInServiceBreaksNoBudget) {
  for (const std::string name : {"surge-floor", "surge-pdb"}) {
    Run(name, ReadFile(GetSourcePath(absl::StrCat("tests/data/regressions/",
                                                  name, ".policy.json")))
                  .value());
    for (uint64_t seed = 1; seed <= 20; ++seed) {
      const v1::RunReport report =
          Simulate(fleet_, plan_, {.simulator = {.seed = seed}}).value();
      EXPECT_THAT(report.audit().broken_budgets(), IsEmpty()) << name << seed;
      EXPECT_EQ(report.ok(), plan_.ok()) << name << seed << report.summary();
    }
  }
}

TEST_F(Regression, APoolInErrorIsNotUpgraded) {
  Run("pool-in-error", "upgrade_to: 1.29.4-gke.1043002");
  ExpectBlocked(v1::POOL_IN_ERROR, "status ERROR");
}

TEST_F(Regression, ABlockedNodeMakesTheSimulationNotOk) {
  Run("zone-spread");
  EXPECT_EQ(report_.blocked_node_count(), 1);
  EXPECT_FALSE(report_.ok());
  EXPECT_THAT(report_.summary(), HasSubstr("1 due node blocked"));
}

}  // namespace
}  // namespace hostwave::test
