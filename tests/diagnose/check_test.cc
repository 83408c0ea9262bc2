#include <cstdlib>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/file.h"
#include "base/times.h"
#include "diagnose/rule.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "hostwave/diagnose.h"
#include "model/derived_annotations.h"
#include "model/gke_labels.h"
#include "support/builders.h"
#include "support/paths.h"

namespace hostwave::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

constexpr absl::Duration kDay = absl::Hours(24);

// A cluster with no findings, and mutators for it.
struct HealthyCluster {
  HealthyCluster() {
    Node gpu = GpuNode("", "serve");
    gpu.version = "1.34.2-gke.100";
    gpu.hardware.block = "b1";
    AddNodes(fleet, CpuNode(""), 2);
    AddNodes(fleet, gpu, 4);
    gpu.labels = gpu.labels.With(gke_labels::kPool, "train");
    AddNodes(fleet, gpu, 2);
    AddDaemonSet(fleet);
    Add(fleet, ClusterFacts{.graceful_termination = true, .captured = kNow});
    Add(fleet,
        Cluster{
            .name = "prod", .project = "project", .location = "us-central1"});
    for (const std::string name : {"serve", "train"}) {
      Add(fleet, NodePool{.name = name,
                          .accelerators = true,
                          .reservation = name,
                          .max_unavailable = 1,
                          .opportunistic_maintenance = true});
      Add(fleet, Reservation{.name = name,
                             .project = "project",
                             .zone = kZone,
                             .grouped = name == "train",
                             .hosts = 4,
                             .hosts_in_use = 4});
    }
    AddDeployment(fleet, "web", {"cpu-000"}, 0);
    AddDeployment(fleet, "llama", {"serve-000", "serve-001", "serve-002"}, 2);
    Add(fleet, MaxUnavailable("llama", 1));
    AddJob(fleet, "train", {"train-000", "train-001"});
    EditPods("train", [](Pod& pod) {
      pod.grace_period = absl::Minutes(10);
      pod.created = kNow - absl::Hours(5);
    });
    EditJob([](Controller& job) { job.retries_left = 6; });
  }

  void EditPods(const std::string& app, const std::function<void(Pod&)>& edit) {
    for (const PodId id : fleet.pods()) {
      Pod pod = fleet.pod(id);
      if (pod.labels.Get("app") != app) continue;
      edit(pod);
      Add(fleet, pod);
    }
  }
  void EditNodes(const std::string& pool,
                 const std::function<void(Node&)>& edit) {
    for (const NodeId id : fleet.nodes().ids()) {
      Node node = fleet.node(id);
      if (node.hardware.pool != pool) continue;
      edit(node);
      Add(fleet, node);
    }
  }
  template <typename Object, typename Edit>
  void EditObject(Object object, Edit edit) {
    edit(object);
    Add(fleet, object);
  }
  void EditPool(const std::string& name,
                const std::function<void(NodePool&)>& edit) {
    EditObject(*fleet.FindPool(name), edit);
  }
  void EditReservation(const std::string& pool,
                       const std::function<void(Reservation&)>& edit) {
    EditObject(*fleet.ReservationOf(fleet.node(fleet.NodesInPool(pool)[0])),
               edit);
  }
  void EditJob(const std::function<void(Controller&)>& edit) {
    EditObject(*fleet.FindController("Job", "default", "train"), edit);
  }
  void AddToleration(const std::string& app, const Toleration& toleration) {
    EditPods(app, [&](Pod& pod) {
      Placement placement = pod.placement ? *pod.placement : Placement();
      placement.tolerations.push_back(toleration);
      pod.placement = std::make_shared<const Placement>(placement);
    });
  }

  Fleet fleet;
};

absl::StatusOr<v1::CheckResult> TryCheck(const Fleet& fleet,
                                         const v1::Policy& policy) {
  v1::CheckRequest request;
  *request.mutable_policy() = policy;
  *request.mutable_now() = ToProto(kNow);
  return Check(fleet, request);
}

v1::CheckResult RunCheck(const Fleet& fleet, const v1::Policy& policy = {}) {
  return TryCheck(fleet, policy).value();
}

Names GetRuleNames(const v1::CheckResult& result) {
  Names rules;
  for (const v1::Finding& finding : result.findings())
    rules.push_back(finding.rule());
  return rules;
}

// `mutate` triggers the rule if `trigger` is true, and is a near miss
// otherwise.
struct Scenario {
  std::string rule;
  std::string object;
  void (*mutate)(HealthyCluster& cluster, bool trigger);
};

const Scenario kScenarios[] = {
    {"graceful-termination-off",
     "ConfigMap kube-system/gke-disruption-handling",
     [](HealthyCluster& c, bool trigger) {
       Add(c.fleet, ClusterFacts{.graceful_termination = false});
       for (const char* pool : {"serve", "train"}) {
         c.EditNodes(pool, [&](Node& node) {
           node.version = trigger ? "1.34.1-gke.2037001" : "1.34.1-gke.2037000";
         });
       }
     }},
    {"grace-period-short", "Job default/train",
     [](HealthyCluster& c, bool trigger) {
       c.EditPods("train", [&](Pod& pod) {
         pod.grace_period = absl::Seconds(trigger ? 30 : 31);
       });
     }},
    {"grace-period-long", "Deployment default/llama",
     [](HealthyCluster& c, bool trigger) {
       c.EditPods("llama", [&](Pod& pod) {
         pod.grace_period = absl::Seconds(trigger ? 3601 : 3600);
       });
     }},
    {"opportunistic-maintenance-off", "NodePool serve",
     [](HealthyCluster& c, bool trigger) {
       c.EditPool("serve", [&](NodePool& pool) {
         pool.opportunistic_maintenance = false;
         pool.autoscaling = !trigger;
       });
     }},
    {"serving-without-pdb", "Deployment default/gemma",
     [](HealthyCluster& c, bool trigger) {
       AddDeployment(c.fleet, "gemma", {"serve-000", "serve-001"}, 1);
       if (!trigger) Add(c.fleet, MinAvailable("gemma", 1));
     }},
    {"pdb-never-allows", "PodDisruptionBudget default/llama",
     [](HealthyCluster& c, bool trigger) {
       // At 66% it allows nothing now, but will when the pod recovers.
       Add(c.fleet, MinAvailable("llama", trigger ? 67 : 66, true));
       c.EditPods("llama", [](Pod& pod) { pod.ready = pod.name != "llama-0"; });
     }},
    {"pdb-overlap", "PodDisruptionBudget default/all",
     [](HealthyCluster& c, bool trigger) {
       Pdb all = MinAvailable(trigger ? "llama" : "web", 0);
       all.name = "all";
       Add(c.fleet, all);
       Add(c.fleet, MinAvailable("web", 0));
     }},
    {"pdb-selects-nothing", "PodDisruptionBudget default/lama",
     [](HealthyCluster& c, bool trigger) {
       Pdb pdb = MaxUnavailable("lama", 1);
       pdb.status = {.current_healthy = trigger ? 0 : 2,
                     .expected_pods = trigger ? 0 : 2};
       Add(c.fleet, pdb);
     }},
    {"replicas-in-one-unit", "Deployment default/llama",
     [](HealthyCluster& c, bool trigger) {
       AddDeployment(
           c.fleet, "llama",
           {"serve-000", "serve-000", trigger ? "serve-000" : "serve-001"}, 2);
     }},
    {"single-replica", "Deployment default/gemma",
     [](HealthyCluster& c, bool trigger) {
       AddDeployment(c.fleet, "gemma", {"serve-000", "serve-001"}, 1);
       if (trigger) AddDeployment(c.fleet, "gemma", {"serve-000"}, 1);
       Add(c.fleet, Removal{"Pod", "default", "gemma-1"});
     }},
    {"tolerates-termination", "Deployment default/llama",
     [](HealthyCluster& c, bool trigger) {
       c.AddToleration("llama", {.op = Toleration::Op::kExists,
                                 .effect = trigger ? TaintEffect::kNoSchedule
                                                   : TaintEffect::kNoExecute});
     }},
    {"no-controller", "Pod default/debug",
     [](HealthyCluster& c, bool trigger) {
       Pod pod = BarePod("debug", "serve-003", 1);
       if (!trigger) pod.phase = PodPhase::kSucceeded;
       Add(c.fleet, pod);
     }},
    {"group-restart-limit", "LeaderWorkerSet default/llama",
     [](HealthyCluster& c, bool trigger) {
       AddDeployment(c.fleet, "llama",
                     {"serve-000", "serve-001", "serve-002", "serve-003"}, 2);
       Add(c.fleet, MinAvailable("llama", 2));
       c.EditPods("llama", [](Pod& pod) {
         pod.controller = {"apps/v1", "StatefulSet", "llama"};
         pod.labels =
             pod.labels.With("leaderworkerset.sigs.k8s.io/name", "llama")
                 .With("leaderworkerset.sigs.k8s.io/group-index",
                       pod.name < "llama-2" ? "0" : "1");
       });
       Controller set{
           .kind = "LeaderWorkerSet", .name = "llama", .replicas = 2};
       if (trigger) set.retries_left = 3;
       Add(c.fleet, set);
     }},
    {"eviction-responders-bypassed", "Deployment default/llama",
     [](HealthyCluster& c, bool trigger) {
       c.EditPods(trigger ? "llama" : "web", [](Pod& pod) {
         pod.annotations = pod.annotations.With(
             derived_annotations::kEvictionResponders, "example.com/migrate");
       });
     }},
    {"job-not-suspendable", "Job default/train",
     [](HealthyCluster& c, bool trigger) {
       c.EditPods("train", [&](Pod& pod) {
         pod.runs_once = true;
         if (trigger) pod.controller.api_version = "batch.volcano.sh/v1alpha1";
       });
     }},
    {"other-maintenance", "Node serve-000",
     [](HealthyCluster& c, bool trigger) {
       c.EditNodes(trigger ? "serve" : "cpu", [](Node& node) {
         node.annotations = node.annotations.With(
             derived_annotations::kLifecycleConditions, "DrainInProgress");
       });
     }},
    {"untainted-accelerators", "NodePool serve",
     [](HealthyCluster& c, bool trigger) {
       Add(c.fleet, Removal{"Pod", "default", "web-0"});
       c.EditNodes("serve", [&](Node& node) {
         node.taints = {
             {trigger ? "node.kubernetes.io/unschedulable" : "team"}};
       });
     }},
    {"cpu-pods-on-accelerators", "Deployment default/web",
     [](HealthyCluster& c, bool trigger) {
       c.EditPods("web", [&](Pod& pod) {
         pod.node = "serve-003";
         if (!trigger) pod.controller = {"apps/v1", "DaemonSet", "web"};
       });
     }},
    {"cpu-pods-may-land", "Deployment default/web",
     [](HealthyCluster& c, bool trigger) {
       c.AddToleration("web", {.key = trigger ? gke_labels::kGpuResource
                                              : gke_labels::kTpuResource,
                               .op = Toleration::Op::kExists});
     }},
    {"training-on-independent-hosts", "Job default/train",
     [](HealthyCluster& c, bool trigger) {
       c.EditReservation("train",
                         [](Reservation& entry) { entry.grouped = false; });
       if (!trigger)
         c.EditNodes("train",
                     [](Node& node) { node.hardware.domain = "rack"; });
     }},
    {"serving-in-one-domain", "Deployment default/llama",
     [](HealthyCluster& c, bool trigger) {
       c.EditReservation("serve",
                         [](Reservation& entry) { entry.grouped = true; });
       c.EditNodes("serve", [&](Node& node) {
         if (!trigger && node.name == "serve-002") node.hardware.block = "b2";
       });
     }},
    {"no-spare-host", "Reservation train",
     [](HealthyCluster& c, bool trigger) {
       c.EditReservation("train", [&](Reservation& entry) {
         entry.all_capacity = true;
         entry.hosts_in_use = trigger ? 4 : 3;
       });
     }},
    {"surge-without-room", "NodePool serve",
     [](HealthyCluster& c, bool trigger) {
       c.EditPool("serve", [&](NodePool& pool) {
         pool.max_surge = 1;
         pool.max_unavailable = trigger ? 0 : 1;
       });
     }},
    {"long-job-on-spot", "Job default/train",
     [](HealthyCluster& c, bool trigger) {
       c.EditNodes("train", [](Node& node) {
         node.hardware.provisioning = Provisioning::kSpot;
       });
       c.EditPods("train", [&](Pod& pod) {
         pod.created = kNow - absl::Minutes(trigger ? 60 : 59);
       });
     }},
    {"job-near-node-end", "Job default/train",
     [](HealthyCluster& c, bool trigger) {
       c.EditNodes("train", [&](Node& node) {
         node.hardware.provisioning = Provisioning::kFlexStart;
         node.end_of_life = kNow + absl::Hours(trigger ? 23 : 25);
       });
     }},
    {"retries-too-few", "Job default/train",
     [](HealthyCluster& c, bool trigger) {
       c.EditJob([&](Controller& job) { job.retries_left = trigger ? 1 : 2; });
     }},
    {"retries-too-few", "JobSet default/set",
     [](HealthyCluster& c, bool trigger) {
       Add(c.fleet, Controller{.kind = "JobSet",
                               .name = "set",
                               .retries_left = 0,
                               .ignores_disruption = !trigger});
       c.EditJob([](Controller& job) {
         job.retries_left = 0;
         job.controller = {"jobset.x-k8s.io/v1alpha2", "JobSet", "set"};
       });
     }},
    {"autoscaler-may-evict", "Job default/train",
     [](HealthyCluster& c, bool trigger) {
       c.EditPool("train", [](NodePool& pool) { pool.autoscaling = true; });
       c.EditPods("train", [&](Pod& pod) {
         pod.annotations = pod.annotations.With(gke_labels::kSafeToEvict,
                                                trigger ? "true" : "false");
       });
     }},
    {"auto-upgrade-over-training", "NodePool train",
     [](HealthyCluster& c, bool trigger) {
       c.EditPool("train", [](NodePool& pool) { pool.auto_upgrade = true; });
       c.EditObject(*c.fleet.cluster(), [&](Cluster& cluster) {
         cluster.exclusions = {
             {"x", trigger ? "NO_MINOR_UPGRADES" : "NO_MINOR_OR_NODE_UPGRADES",
              kNow - kDay, kNow + kDay}};
       });
     }},
    {"due-too-soon", "Node serve-00",
     [](HealthyCluster& c, bool trigger) {
       // Four waves, with no free capacity to move a replica to.
       AddDeployment(c.fleet, "llama",
                     {"serve-000", "serve-001", "serve-002", "serve-003"});
       c.EditNodes("serve", [&](Node& node) {
         node = WithPendingEvent(node, kNow + absl::Hours(trigger ? 12 : 24));
       });
     }},
};

class RuleTest : public testing::TestWithParam<Scenario> {};

TEST_P(RuleTest, TriggersOnlyItsRule) {
  HealthyCluster cluster;
  GetParam().mutate(cluster, true);
  const v1::CheckResult result = RunCheck(cluster.fleet);
  ASSERT_THAT(GetRuleNames(result), ElementsAre(GetParam().rule))
      << result.DebugString();
  const v1::Finding& finding = result.findings(0);
  EXPECT_THAT(finding.objects(0), testing::StartsWith(GetParam().object));
  EXPECT_THAT(finding.harm(), testing::EndsWith("."));
  EXPECT_THAT(finding.fix(), Not(IsEmpty()));
  EXPECT_EQ(result.ok(), finding.severity() != v1::Finding::ERROR);
}

TEST_P(RuleTest, IgnoresANearMiss) {
  HealthyCluster cluster;
  GetParam().mutate(cluster, false);
  EXPECT_THAT(GetRuleNames(RunCheck(cluster.fleet)), IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(
    Each, RuleTest, testing::ValuesIn(kScenarios), [](const auto& info) {
      return absl::StrCat(absl::StrReplaceAll(info.param.rule, {{"-", "_"}}),
                          "_", info.index);
    });

TEST(CheckTest, EveryRuleHasAScenario) {
  for (const CheckRule& rule : GetCheckRules()) {
    EXPECT_GT(std::ranges::count(kScenarios, rule.name, &Scenario::rule), 0)
        << rule.name;
  }
}

TEST(CheckTest, AHealthyClusterHasNoFindings) {
  const v1::CheckResult result = RunCheck(HealthyCluster().fleet);
  EXPECT_EQ(result.summary(), "No findings.") << result.DebugString();
  EXPECT_TRUE(result.ok());
}

TEST(CheckTest, TheReferencePageMatchesTheRuleTable) {
  const std::string path = GetSourcePath("docs/checks.md");
  if (std::getenv("HOSTWAVE_UPDATE_DOCS") != nullptr) {
    ASSERT_TRUE(WriteFile(path, FormatRuleReference()).ok());
  }
  EXPECT_EQ(ReadFile(path).value(), FormatRuleReference());
}

TEST(CheckTest, SortsFindingsBySeverity) {
  HealthyCluster cluster;
  cluster.EditPool(
      "serve", [](NodePool& pool) { pool.opportunistic_maintenance = false; });
  cluster.EditJob([](Controller& job) { job.retries_left = 0; });
  Add(cluster.fleet, MaxUnavailable("llama", 0));
  EXPECT_THAT(GetRuleNames(RunCheck(cluster.fleet)),
              ElementsAre("pdb-never-allows", "retries-too-few",
                          "opportunistic-maintenance-off"));
}

TEST(CheckTest, ACustomOwnerMayHaveAScale) {
  HealthyCluster cluster;
  cluster.EditPods("llama", [](Pod& pod) {
    pod.controller = {"argoproj.io/v1alpha1", "Rollout", "llama"};
  });
  EXPECT_TRUE(RunCheck(cluster.fleet).ok());
  Add(cluster.fleet, MaxUnavailable("train", 2));
  EXPECT_THAT(GetRuleNames(RunCheck(cluster.fleet)),
              ElementsAre("pdb-never-allows"));
}

TEST(CheckTest, AStalePdbStatusCausesNoFinding) {
  const auto get_rules_with = [](Pdb pdb, Pdb::Status status) {
    HealthyCluster cluster;
    pdb.status = status;
    Add(cluster.fleet, pdb);
    return GetRuleNames(RunCheck(cluster.fleet));
  };
  EXPECT_THAT(get_rules_with(MaxUnavailable("llama", 1), {}), IsEmpty());
  EXPECT_THAT(get_rules_with(MinAvailable("llama", 1),
                             {.desired_healthy = 1, .expected_pods = 1}),
              IsEmpty());
  EXPECT_THAT(get_rules_with(MaxUnavailable("llama", 0), {}),
              ElementsAre("pdb-never-allows"));
}

TEST(CheckTest, EachJobOfAJobSetCountsOnlyItsOwnPods) {
  HealthyCluster cluster;
  Add(cluster.fleet,
      Controller{.kind = "JobSet", .name = "set", .retries_left = 0});
  const auto get_rules_with = [&](int retries) {
    cluster.EditPods("train", [&](Pod& pod) {
      pod.controller = {"batch/v1", "Job", pod.name};
      Add(cluster.fleet, Controller{.api_version = "batch/v1",
                                    .kind = "Job",
                                    .name = pod.name,
                                    .controller = {"jobset.x-k8s.io/v1alpha2",
                                                   "JobSet", "set"},
                                    .retries_left = retries});
    });
    return GetRuleNames(RunCheck(cluster.fleet));
  };
  EXPECT_THAT(get_rules_with(0), ElementsAre("retries-too-few"));
  EXPECT_THAT(get_rules_with(1), IsEmpty());
}

TEST(CheckTest, SilencesARuleOrOneObject) {
  HealthyCluster cluster;
  Add(cluster.fleet, MaxUnavailable("llama", 0));
  const auto check_with_silence = [&](const char* entry) {
    v1::Policy policy;
    policy.add_silence(entry);
    return TryCheck(cluster.fleet, policy);
  };
  for (const char* entry :
       {"pdb-never-allows", "pdb-never-allows:default/llama",
        "pdb-never-allows:PodDisruptionBudget default/llama"}) {
    EXPECT_TRUE(check_with_silence(entry)->ok()) << entry;
    EXPECT_EQ(check_with_silence(entry)->silenced(), 1);
  }
  EXPECT_FALSE(check_with_silence("pdb-never-allows:default/other")->ok());
  EXPECT_THAT(std::string(check_with_silence("pdb-never").status().message()),
              HasSubstr("no rule \"pdb-never\""));
}

TEST(CheckTest, ListsTheInputsMissingFromANodeDump) {
  Fleet fleet;
  Node node = GpuNode("");
  node.version = "1.35.0-gke.1";
  node.hardware.reservation = "r";
  AddNodes(fleet, node, 2);
  const v1::CheckResult result = RunCheck(fleet);
  EXPECT_THAT(GetRuleNames(result), IsEmpty());
  Names commands;
  for (const v1::Unchecked& entry : result.unchecked())
    commands.push_back(entry.command());
  EXPECT_THAT(commands,
              ElementsAre(HasSubstr("configmap"), HasSubstr("get pods"),
                          HasSubstr("get pdb"), HasSubstr("clusters list"),
                          HasSubstr("reservations list")));
}

TEST(CheckTest, AJobThatCannotBeSuspendedIsStillCheckedAsAJob) {
  HealthyCluster cluster;
  cluster.EditPods("train", [](Pod& pod) {
    pod.controller.api_version = "batch.volcano.sh/v1alpha1";
    pod.grace_period = absl::Seconds(30);
  });
  EXPECT_THAT(GetRuleNames(RunCheck(cluster.fleet)),
              ElementsAre("grace-period-short", "job-not-suspendable"));
  v1::Policy policy;
  policy.set_allow_pod_loss(true);
  EXPECT_THAT(GetRuleNames(RunCheck(cluster.fleet, policy)),
              ElementsAre("grace-period-short"));
}

TEST(CheckTest, NoRuleReportsAHandshakePdb) {
  constexpr char kProtect[] = "nodeset.slinky.slurm.net/pod-protect";
  HealthyCluster cluster;
  Pdb handshake = MaxUnavailable("slurm", 0);
  handshake.selector = {{.key = kProtect, .values = {"true"}}};
  Add(cluster.fleet, handshake);
  // With a second PDB and without, while its pods are busy and idle.
  for (const bool has_second_pdb : {true, false}) {
    if (!has_second_pdb)
      Add(cluster.fleet, Removal{"PodDisruptionBudget", "default", "llama"});
    for (const char* is_busy : {"true", "false"}) {
      cluster.EditPods("llama", [&](Pod& pod) {
        pod.labels = pod.labels.With(kProtect, is_busy);
      });
      EXPECT_THAT(GetRuleNames(RunCheck(cluster.fleet)), IsEmpty())
          << has_second_pdb << " " << is_busy;
    }
  }
}

TEST(CheckTest, ThePolicyCanNameAHandshakePdb) {
  HealthyCluster cluster;
  Add(cluster.fleet, MaxUnavailable("llama", 0));
  v1::Policy policy;
  policy.add_handshake_budgets("default/llama");
  EXPECT_THAT(GetRuleNames(RunCheck(cluster.fleet, policy)), IsEmpty());
}

TEST(CheckTest, ADefaultBudgetCanMakeAMaintenanceLate) {
  HealthyCluster cluster;
  Add(cluster.fleet, Removal{"PodDisruptionBudget", "default", "llama"});
  AddDeployment(cluster.fleet, "llama",
                {"serve-000", "serve-001", "serve-002", "serve-003"});
  cluster.EditNodes("serve", [](Node& node) {
    node = WithPendingEvent(node, kNow + absl::Hours(12));
  });
  EXPECT_THAT(GetRuleNames(RunCheck(cluster.fleet)),
              ElementsAre("due-too-soon", "serving-without-pdb"));
}

TEST(CheckTest, APdbMustAllowEvictingAnEntireGang) {
  HealthyCluster cluster;
  Add(cluster.fleet, MinAvailable("train", 1));
  const v1::CheckResult result = RunCheck(cluster.fleet);
  ASSERT_THAT(GetRuleNames(result), ElementsAre("pdb-never-allows"));
  EXPECT_THAT(result.findings(0).harm(), HasSubstr("2 stop together"));
}

TEST(CheckTest, AFloorJoinsWorkloadsIntoOneModel) {
  HealthyCluster cluster;
  for (const char* app : {"a", "b"}) {
    AddDeployment(cluster.fleet, app, {"serve-003"}, 1);
    cluster.EditPods(
        app, [](Pod& pod) { pod.labels = pod.labels.With("model", "m"); });
  }
  EXPECT_THAT(GetRuleNames(RunCheck(cluster.fleet)),
              ElementsAre("single-replica", "single-replica"));
  v1::Policy policy;
  policy.add_floors()->add_labels("model");
  policy.mutable_floors(0)->set_keep(1);
  EXPECT_THAT(GetRuleNames(RunCheck(cluster.fleet, policy)),
              ElementsAre("replicas-in-one-unit"));
}

TEST(CheckTest, NeverSuggestsAPdbThatSelectsAnotherWorkload) {
  HealthyCluster cluster;
  AddDeployment(cluster.fleet, "gemma", {"serve-000", "serve-001"}, 1);
  EXPECT_EQ(RunCheck(cluster.fleet).findings(0).fix(),
            "kubectl -n default create pdb gemma --selector=app=gemma "
            "--max-unavailable=1");
  cluster.EditPods(
      "web", [](Pod& pod) { pod.labels = pod.labels.With("app", "gemma"); });
  EXPECT_THAT(RunCheck(cluster.fleet).findings(0).fix(),
              Not(HasSubstr("kubectl")));
}

}  // namespace
}  // namespace hostwave::test
