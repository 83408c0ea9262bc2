// Decoding of each object kind, and its round trip through a snapshot.

#include <filesystem>

#include "base/file.h"
#include "codec/quantity.h"
#include "fixtures/fleet_fixture.h"
#include "hostwave/select.h"
#include "support/generator.h"
#include "support/paths.h"

namespace hostwave::test {
namespace {

constexpr char kNode[] = "gke-prod-gpu-a6902ce5-33h2";

std::string ReadTestData(const std::string& name) {
  return ReadFile(GetSourcePath("tests/data/" + name)).value();
}

// The same expectations hold for the source, for a snapshot of it made now, and
// for one stored in format 1.
class EveryKind : public testing::TestWithParam<std::string> {
 protected:
  static std::string GetDumpText() {
    if (GetParam() == "stored") return ReadTestData("format-v1/snapshot.json");
    const std::string source = ReadTestData("every-kind.yaml");
    return GetParam() == "source" ? source : WriteSnapshot(ParseDump(source));
  }

  const Fleet fleet = ParseDump(GetDumpText());
};
INSTANTIATE_TEST_SUITE_P(, EveryKind,
                         testing::Values("source", "snapshot", "stored"),
                         [](const auto& info) { return info.param; });

TEST_P(EveryKind, Node) {
  ASSERT_EQ(GetNames(fleet, fleet.nodes()), Names{kNode});
  const Node& node = fleet.node(0);
  EXPECT_EQ(node.maintenance,
            (MaintenanceEvent{kNow, false, false, {"FAILURE_GPU"}}));
  EXPECT_TRUE(node.faulty && node.cordoned && node.maintenance_requested &&
              !node.ready);
  EXPECT_EQ(node.ready_changed, kNow);
  EXPECT_EQ(node.end_of_life, kNow + absl::Hours(24 * 92));
  EXPECT_EQ(node.allocatable, (Resources{1930, int64_t{12} << 30, 0, 0, 32}));
  EXPECT_THAT(
      (Names{node.held_by, node.awaited_by, node.version, node.boot_id,
             node.hardware.zone, node.hardware.domain,
             node.hardware.reservation}),
      ElementsAre("run-1", "run-2", kVersion, "b1", kZone, "hash1", "big"));
  EXPECT_EQ(node.hardware.accelerators, 4);
}

TEST_P(EveryKind, Pod) {
  const Pod& pod = fleet.pod(fleet.FindPod("ml", "train-0").value());
  EXPECT_EQ(pod.requests, (Resources{2110, int64_t{3} << 30, 4, 0, 1}));
  EXPECT_EQ(pod.controller, (OwnerRef{"batch/v1", "Job", "train", "u2"}));
  EXPECT_EQ(pod.annotations,
            Labels({{"batch.kubernetes.io/job-completion-index", "0"}}));
  EXPECT_TRUE(pod.constrained && pod.repels && pod.disk_empty_dir &&
              pod.terminating && !pod.ready);
  EXPECT_EQ(pod.grace_period, absl::Minutes(10));
  EXPECT_EQ(pod.gang, "ring");
  EXPECT_EQ(FormatSelector(pod.placement->affinity->at(0).labels), "rack>3");
  EXPECT_TRUE(pod.terminations ==
              (std::vector<Termination>{{.reason = "TerminationByKubelet"},
                                        {"main", "OOMKilled", 137, 2, kNow}}));
  EXPECT_TRUE(fleet.FindVolume(pod.ns, pod.volume_claims.at(0))->local);
}

TEST_P(EveryKind, ControllersPdbsAndClusterMetadata) {
  const Controller& job = *fleet.FindController("Job", "ml", "train");
  EXPECT_TRUE(job.suspended && job.ignores_disruption && !job.replicas);
  EXPECT_EQ(job.retries_left, 4);
  EXPECT_EQ(job.held_by, "run-1");
  EXPECT_EQ(fleet.FindController("Deployment", "ml", "web")->replicas, 1);
  const Pdb& pdb = *fleet.FindPdb("ml", "train");
  EXPECT_EQ(pdb.max_unavailable, (Pdb::Amount{25, true}));
  EXPECT_EQ(pdb.status, (Pdb::Status{1, 4, 3, 4}));
  EXPECT_EQ(pdb.unhealthy_policy, Pdb::UnhealthyPolicy::kAlwaysAllow);
  EXPECT_EQ(fleet.events().at(0)->last, kNow + absl::Milliseconds(250));
  EXPECT_EQ(fleet.events().at(0)->message, "a \"window\"\nis booked");
  EXPECT_EQ(fleet.facts(), (ClusterFacts{"cluster-1", true}));
}

TEST_P(EveryKind, GooglesDescriptions) {
  EXPECT_EQ(fleet.cluster()->project, "example");
  EXPECT_EQ(fleet.cluster()->maintenance_window, "daily from 03:00 UTC");
  EXPECT_EQ(fleet.cluster()->exclusions.at(0).scope, "NO_UPGRADES");
  const NodePool& pool = *fleet.FindPool("gpu");
  EXPECT_TRUE(pool.accelerators && pool.auto_upgrade &&
              pool.max_unavailable == 2);
  const Reservation& reservation = *fleet.ReservationOf(fleet.node(0));
  EXPECT_TRUE(reservation.grouped && reservation.all_capacity &&
              reservation.hosts == 36);
  EXPECT_EQ(reservation.sub_blocks.at(0),
            (Reservation::SubBlock{"b1", "s1", "hash1", 18, 1,
                                   MaintenanceEvent{.ongoing = true}}));
  EXPECT_EQ(*fleet.FindInstance(kNode), (Instance{kNode, std::nullopt, kNow}));
}

TEST_P(EveryKind, SnapshotHoldsNoSecretAndIsStable) {
  const std::string snapshot = WriteSnapshot(fleet);
  EXPECT_THAT(snapshot, Not(HasSubstr("hunter2")));
  EXPECT_EQ(WriteSnapshot(ParseDump(snapshot)), snapshot);
}

TEST(Snapshot, KeepsWhatAProgramBuiltWithNoLabels) {
  const Node node{.name = "a\"b",
                  .annotations = {{"mine", "1"}},
                  .hardware = {.pool = "p",
                               .accelerator_kind = AcceleratorKind::kTpu,
                               .multi_host_tpu = true,
                               .provisioning = Provisioning::kSpot},
                  .maintenance = MaintenanceEvent(),
                  .maintenance_active = true,
                  .held_by = "r"};
  const Controller owner{.api_version = "example.com/v1",
                         .kind = "Sweep",
                         .name = "s",
                         .replicas = 0};
  Pdb pdb = MinAvailable("a", 0);
  pdb.status = {.sync_failed = true};
  const std::vector<Change> read = ParseDumpChanges(
      WriteChanges({node, owner, pdb, Removal{"Pod", "x", "y"}}));
  ASSERT_EQ(read.size(), 4);
  EXPECT_TRUE(std::get<Node>(read[0]) == node);
  EXPECT_TRUE(std::get<Controller>(read[1]) == owner);
  EXPECT_TRUE(std::get<Pdb>(read[2]) == pdb);
  EXPECT_EQ(std::get<Removal>(read[3]).name, "y");

  Fleet fleet;
  Add(fleet, node);
  EXPECT_TRUE(ParseDump(WriteSnapshot(fleet)).node(0) == fleet.node(0));
}

TEST(Snapshot, DoesNotDependOnInsertionOrder) {
  std::vector<Change> changes = ParseDumpChanges(
      GenerateDump({.nodes = 70, .pods_per_node = 2, .minimal = true}));
  const std::string forwards = WriteSnapshot(ParseDump(WriteChanges(changes)));
  std::ranges::reverse(changes);
  EXPECT_EQ(WriteSnapshot(ParseDump(WriteChanges(changes))), forwards);
}

TEST(Snapshot, RejectsANewerFormat) {
  EXPECT_THAT(
      GetLoadError(
          R"({"kind":"List","hostwave":{"formatVersion":2},"items":[1]})"),
      HasSubstr("format version 2"));
}

TEST(Maintenance, TheLabelSetsTheStartAndOverridesAStaleAnnotation) {
  const auto read_event = [](const std::string& annotation) {
    return ParseSingle<Node>(
               "kind: Node\nmetadata: {name: n, labels: "
               "{cloud.google.com/scheduled-maintenance-time: '1803859200'}, "
               "annotations: "
               "{node.gke.io/upcoming-maintenance: '" +
               annotation + "'}}")
        .maintenance;
  };
  EXPECT_EQ(
      read_event(
          R"({"canReschedule":false,"windowStartTime":"2027-05-01T00:00:00Z"})"),
      (MaintenanceEvent{kNow, false}));
  EXPECT_EQ(
      read_event(
          R"({"maintenance_status":"ONGOING","window_end_time":"2027-02-01T00:00:00Z"})"),
      MaintenanceEvent{kNow});
  EXPECT_EQ(read_event("a format of the future"), MaintenanceEvent{kNow});
}

TEST(Pdb, StatusCountsOnlyWhereItIsCurrentOrHasFailed) {
  const auto read_status = [](const std::string& text) {
    return ParseSingle<Pdb>(
               "kind: PodDisruptionBudget\nmetadata: {name: a, generation: "
               "2}\nstatus: " +
               text)
        .status;
  };
  EXPECT_FALSE(read_status("{observedGeneration: 1, disruptionsAllowed: 1}"));
  EXPECT_FALSE(read_status("{disruptionsAllowed: 1}"));
  EXPECT_TRUE(
      read_status(
          "{conditions: [{type: DisruptionAllowed, reason: SyncFailed}]}")
          .value()
          .sync_failed);
}

TEST(Pdb, AnEmptySelectorSelectsNothingOnlyInTheBeta) {
  const std::string rest =
      "\nkind: PodDisruptionBudget\nmetadata: {name: a}\nspec: {selector: {}}";
  EXPECT_TRUE(ParseSingle<Pdb>("apiVersion: policy/v1" + rest).selector);
  EXPECT_FALSE(ParseSingle<Pdb>("apiVersion: policy/v1beta1" + rest).selector);
}

TEST(Pods, OfOneTemplateShareLabelsAndPlacement) {
  const Fleet fleet = GenerateFleet({.nodes = 2, .pods_per_node = 1});
  EXPECT_EQ(fleet.pod(0).placement, fleet.pod(1).placement);
  EXPECT_EQ(fleet.pod(0).labels.begin(), fleet.pod(1).labels.begin());
}

TEST(Quantity, IsReadAsKubernetesReadsIt) {
  const std::pair<const char*, int64_t> millis[] = {
      {"1", 1000},
      {"+.5", 500},
      {"5.", 5000},
      {"1930m", 1930},
      {"1n", 1},
      {"1.5Ki", 1536000},
      {"2e3", 2000000},
      {"1E-2", 10},
      {"0.0011", 2},
      {"3k", 3000000},
      {"0e999999999", 0},
      {"1E", kMaxQuantity},
      {"1.00000000000000000000001", 1001}};
  for (const auto& [text, value] : millis)
    EXPECT_EQ(ParseQuantity(text, 3), value) << text;
  for (const char* text :
       {"", ".", "Gi", "1.2.3", "-1", "1K", "1ki", "1 Gi", "1GB", "1e1.5"}) {
    EXPECT_FALSE(ParseQuantity(text)) << text;
  }
}

TEST(PodFile, GivesThePodOrTheTemplateOfAWorkload) {
  const std::string cron_job = R"(
kind: Service
metadata: {name: s}
---
kind: CronJob
metadata: {name: nightly, namespace: ml}
spec: {jobTemplate: {spec: {template: {spec: {nodeSelector: {a: b}, containers: []}}}}})";
  const Pod pod = ParsePod(cron_job, "pod.yaml").value();
  EXPECT_EQ(pod.ns + "/" + pod.name, "ml/nightly");
  EXPECT_EQ(pod.placement->node_selector.Get("a"), "b");

  const std::string escaped =
      R"({"metadata": {"name": "\ud83d\ude80"}, "spec": {"containers": []}})";
  EXPECT_EQ(ParsePod(escaped, "pod.json").value().name, "\U0001F680");

  const auto get_error = [](const std::string& text) {
    return ParsePod(text, "pod.yaml").status().ToString();
  };
  EXPECT_THAT(get_error(R"({"spec": {"containers": [], "containers": []}})"),
              HasSubstr("given twice"));
  EXPECT_THAT(get_error("spec: {containers: [], nodeselector: {a: b}}"),
              HasSubstr("must be spelt nodeSelector"));
  EXPECT_THAT(get_error("spec: {containers: [], nodeSelctor: {a: b}}"),
              HasSubstr("must be spelt nodeSelector"));
  EXPECT_THAT(get_error("spec: {containers: [], affinity: {nodeAfinity: {}}}"),
              HasSubstr("spec.affinity.nodeAfinity: unknown key"));
  EXPECT_THAT(
      get_error(
          "spec: {containers: [], affinity: {nodeAffinity: {required: {}}}}"),
      HasSubstr("it may be requiredDuringSchedulingIgnoredDuringExecution"));
  EXPECT_THAT(
      get_error(
          "spec: {containers: [], tolerations: [{ky: k, operator: Exists}]}"),
      HasSubstr("ky: unknown key"));
  EXPECT_THAT(
      get_error("spec: {containers: [], affinity: {nodeAffinity: {"
                "requiredDuringSchedulingIgnoredDuringExecution: {"
                "nodeSelectorTerms: [{matchExpressions: [{ky: a}]}]}}}}"),
      HasSubstr("ky: unknown key"));
  EXPECT_EQ(get_error("spec: {containers: [], podSelector: {a: b}}"), "OK");
  EXPECT_THAT(get_error("spec: {containers: [{tolerations: []}]}"),
              HasSubstr("check the indentation"));
  EXPECT_THAT(get_error("kind: Service"),
              HasSubstr("pod.yaml: it holds no pod"));
  EXPECT_THAT(get_error(cron_job + "\n---\nspec: {containers: []}"),
              HasSubstr("2 pods"));
  EXPECT_THAT(
      get_error("spec: {containers: [], nodeSelector: {gpus: 8}}"),
      HasSubstr("spec.nodeSelector.gpus: expected text in quotes, found 8"));
  EXPECT_THAT(
      get_error(
          "spec: {containers: [], tolerations: [{key: k, operator: exists}]}"),
      HasSubstr("needs the operator"));
}

TEST(RealFiles, AllLoad) {
  const std::string directory = GetSourcePath("../shared/real-files/");
  if (!std::filesystem::exists(directory))
    GTEST_SKIP() << directory << " is absent";
  for (const auto& file : std::filesystem::directory_iterator(directory)) {
    if (file.path().extension() == ".md") continue;
    EXPECT_FALSE(ParseDumpChanges(ReadFile(file.path()).value()).empty())
        << file;
  }
  const auto count_accelerator_nodes = [&](const std::string& name) {
    return NodeQuery::Accelerators()
        .Run(LoadFleet({directory + name}).value())
        .size();
  };
  EXPECT_EQ(count_accelerator_nodes("nodes-gke132-v100-8.json"), 8);
  EXPECT_EQ(count_accelerator_nodes("nodes-gke129-8xv100-32.json"), 30);
}

}  // namespace
}  // namespace hostwave::test
