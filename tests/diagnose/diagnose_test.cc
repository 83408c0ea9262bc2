#include "hostwave/diagnose.h"

#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/times.h"
#include "diagnose/clues.h"
#include "diagnose/queries.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "model/gke_labels.h"
#include "support/builders.h"

namespace hostwave::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using v1::Clue;
using v1::Diagnosis;
using Source = v1::EvidenceSource;

const absl::Time kDisruptionTime = kNow - absl::Hours(3);

// The Job "train" ran on gpu-000 and gpu-001, and both services were read.
class DiagnoseTest : public testing::Test {
 protected:
  DiagnoseTest() {
    AddNodes(fleet, GpuNode(""), 4);
    AddNodes(fleet, GpuNode("", "other"), 1);
    AddJob(fleet, "train", {"gpu-000", "gpu-001"});
    *request.mutable_time() = ToProto(kDisruptionTime);
    *request.mutable_now() = ToProto(kNow);
    request.set_workload("default/train");
    request.set_cluster("prod");
    for (const Source::Kind kind : {Source::AUDIT_LOG, Source::METRICS}) {
      Source& source = *evidence.add_sources();
      source.set_kind(kind);
      *source.mutable_from() = ToProto(kDisruptionTime - absl::Hours(1));
      *source.mutable_to() = ToProto(kNow);
    }
  }

  Clue& AddClue(Source::Kind source, Clue::Cause cause, const std::string& node,
                int minutes = 0) {
    Clue& clue = *evidence.add_clues() =
        MakeClue(source, cause, Clue::Cause_Name(cause),
                 kDisruptionTime + absl::Minutes(minutes));
    clue.set_node(node);
    return clue;
  }
  void TerminatePod(const std::string& reason, int exit_code,
                    const std::string& container = "main",
                    absl::Time time = kDisruptionTime) {
    Pod pod = JobPod("train", 0, "gpu-000");
    pod.phase = PodPhase::kFailed;
    pod.terminations = {{container, reason, exit_code, 0, time}};
    Add(fleet, pod);
  }
  void ReplacePod() {
    Pod pod = JobPod("train", 0, "gpu-003");
    pod.created = kDisruptionTime + absl::Minutes(2);
    Add(fleet, pod);
  }
  void UseSpotNodes() {
    for (const NodeId id : fleet.nodes().ids()) {
      Node node = fleet.node(id);
      node.hardware.provisioning = Provisioning::kSpot;
      Add(fleet, node);
    }
  }
  void SelectNode(const std::string& name) {
    request.clear_workload();
    request.set_node(name);
  }

  Diagnosis RunDiagnosis() {
    return Diagnose(fleet, request, evidence).value();
  }
  std::string GetError() {
    return std::string(Diagnose(fleet, request, evidence).status().message());
  }

  Fleet fleet;
  v1::DiagnosisRequest request;
  v1::Evidence evidence;
};

TEST_F(DiagnoseTest, MaintenanceExplainsTheCrashThatItCaused) {
  TerminatePod("Error", 1);
  AddClue(Source::AUDIT_LOG, Clue::HOST_MAINTENANCE, "gpu-001", -4);
  const Diagnosis diagnosis = RunDiagnosis();
  EXPECT_EQ(diagnosis.verdict(), Diagnosis::CAUSED_BY_MAINTENANCE);
  EXPECT_THAT(diagnosis.nodes(), ElementsAre("gpu-001"));
  EXPECT_EQ(diagnosis.protections_size(), 3);
}

TEST_F(DiagnoseTest, AMetricSampleAfterAnEvictionExplainsIt) {
  TerminatePod("EvictionByEvictionAPI", 0, "");
  AddClue(Source::METRICS, Clue::HOST_MAINTENANCE, "gpu-000", 20);
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::CAUSED_BY_MAINTENANCE);
}

TEST_F(DiagnoseTest, LaterMaintenanceDoesNotExplainAnOomKill) {
  TerminatePod("OOMKilled", 137);
  AddClue(Source::AUDIT_LOG, Clue::HOST_MAINTENANCE, "gpu-000", 20);
  EXPECT_EQ(RunDiagnosis().cause(), Clue::OUT_OF_MEMORY);
}

TEST_F(DiagnoseTest, LaterMaintenanceDoesNotExplainACrash) {
  TerminatePod("Error", 1);
  AddClue(Source::AUDIT_LOG, Clue::HOST_MAINTENANCE, "gpu-000", 10);
  AddClue(Source::METRICS, Clue::HOST_MAINTENANCE, "gpu-000", 25);
  EXPECT_EQ(RunDiagnosis().cause(), Clue::APPLICATION);
}

TEST_F(DiagnoseTest, WithNoFleetAClueMustTieAVmToTheCluster) {
  fleet = Fleet();
  request.clear_workload();
  AddClue(Source::AUDIT_LOG, Clue::HOST_ERROR, "vm");
  EXPECT_EQ(RunDiagnosis().cause(), Clue::NONE);
  AddClue(Source::GKE_LOG, Clue::NONE, "vm").set_cluster("prod");
  EXPECT_EQ(RunDiagnosis().cause(), Clue::HOST_ERROR);
}

TEST_F(DiagnoseTest, AHostErrorExplainsTheRepairAfterIt) {
  AddClue(Source::METRICS, Clue::AUTO_REPAIR, "gpu-000", 1);
  AddClue(Source::AUDIT_LOG, Clue::HOST_ERROR, "gpu-000", -10);
  EXPECT_EQ(RunDiagnosis().cause(), Clue::HOST_ERROR);
}

TEST_F(DiagnoseTest, MaintenanceElsewhereOrAtAnotherTimeIsNotTheCause) {
  AddClue(Source::AUDIT_LOG, Clue::HOST_MAINTENANCE, "gpu-002");
  AddClue(Source::AUDIT_LOG, Clue::HOST_MAINTENANCE, "gpu-000", -31);
  AddClue(Source::METRICS, Clue::HOST_MAINTENANCE, "").set_pool("other");
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::RULED_OUT);
  EXPECT_THAT(RunDiagnosis().next(),
              HasSubstr("kubectl -n default logs pod/train-0"));
  EXPECT_EQ(RunDiagnosis().protections_size(), 0);
}

TEST_F(DiagnoseTest, OtherClustersAndVmsOfTheProjectAreNotTheCause) {
  request.clear_workload();
  AddClue(Source::AUDIT_LOG, Clue::HOST_MAINTENANCE, "database");
  AddClue(Source::AUDIT_LOG, Clue::HOST_MAINTENANCE, "gke-test-gpu-1a2b-x1y2");
  AddClue(Source::METRICS, Clue::HOST_MAINTENANCE, "gpu-777")
      .set_cluster("test");
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::RULED_OUT);
  Clue& deleted_node = AddClue(Source::AUDIT_LOG, Clue::HOST_MAINTENANCE, "");
  for (const char* node : {"gke-prod-old-1a2b-x1y2", "gk3-prod-nap-1a2b-x1"}) {
    deleted_node.set_node(node);
    EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::CANNOT_TELL) << node;
  }
}

TEST_F(DiagnoseTest, ADeletedNodeStillCountsForItsPool) {
  UseSpotNodes();
  request.clear_workload();
  request.set_pool("gpu");
  AddClue(Source::AUDIT_LOG, Clue::PREEMPTION, "gpu-gone");
  EXPECT_EQ(RunDiagnosis().cause(), Clue::PREEMPTION);
}

TEST_F(DiagnoseTest, APreemptionOfAStandardVmMayBeMaintenance) {
  TerminatePod("Error", 1);
  for (const Source::Kind source : {Source::AUDIT_LOG, Source::METRICS}) {
    evidence.clear_clues();
    AddClue(source, Clue::PREEMPTION, "gpu-000");
    EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::CANNOT_TELL);
    EXPECT_THAT(RunDiagnosis().summary(), HasSubstr("not Spot"));
  }
  UseSpotNodes();
  EXPECT_EQ(RunDiagnosis().cause(), Clue::PREEMPTION);
}

TEST_F(DiagnoseTest, OtherEvidenceExplainsAPreemptionOfAStandardVm) {
  SelectNode("gpu-000");
  AddClue(Source::AUDIT_LOG, Clue::PREEMPTION, "gpu-000");
  EXPECT_THAT(RunDiagnosis().next(), Not(HasSubstr("--node")));
  Clue& other = AddClue(Source::METRICS, Clue::HOST_MAINTENANCE, "gpu-000", 2);
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::CAUSED_BY_MAINTENANCE);
  other.set_cause(Clue::HOST_ERROR);
  EXPECT_EQ(RunDiagnosis().cause(), Clue::HOST_ERROR);
}

TEST_F(DiagnoseTest, ADeletedNodeHasItsPoolsProvisioningModel) {
  SelectNode("gpu-gone");
  AddClue(Source::AUDIT_LOG, Clue::PREEMPTION, "gpu-gone");
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::CANNOT_TELL);
}

TEST_F(DiagnoseTest, TheSchedulerPreemptsPodsOnStandardVms) {
  TerminatePod("PreemptionByScheduler", 0, "");
  EXPECT_EQ(RunDiagnosis().cause(), Clue::PREEMPTION);
}

TEST_F(DiagnoseTest, CannotTellWhereAReplacedPodRan) {
  ReplacePod();
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::RULED_OUT);
  // Its old node, a node of another pool, and its current node.
  for (const char* node : {"gpu-000", "other-000", "gpu-003"}) {
    evidence.clear_clues();
    AddClue(Source::AUDIT_LOG, Clue::HOST_MAINTENANCE, node);
    EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::CANNOT_TELL) << node;
    EXPECT_THAT(RunDiagnosis().next(),
                HasSubstr(absl::StrCat("--node=", node)));
  }
}

TEST_F(DiagnoseTest, AFailedJobMayHaveLostADeletedPod) {
  UseSpotNodes();
  TerminatePod("Error", 1);
  Clue& loss = AddClue(Source::AUDIT_LOG, Clue::HOST_MAINTENANCE, "gpu-002");
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::CANNOT_TELL);
  loss.set_cause(Clue::PREEMPTION);
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::RULED_OUT);
  EXPECT_THAT(RunDiagnosis().summary(),
              HasSubstr("A preemption may have affected it"));
  request.set_workload("default/train-0");
  EXPECT_EQ(RunDiagnosis().cause(), Clue::APPLICATION);
}

TEST_F(DiagnoseTest, APodThatFinishedBeforeTheWindowIdentifiesNoNode) {
  TerminatePod("Error", 1, "main", kDisruptionTime - absl::Hours(2));
  AddClue(Source::AUDIT_LOG, Clue::HOST_MAINTENANCE, "gpu-000");
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::CANNOT_TELL);
}

TEST_F(DiagnoseTest, AnOlderSnapshotDoesNotShowWhereAJobRan) {
  Add(fleet, ClusterFacts{.captured = kDisruptionTime - absl::Hours(24)});
  AddClue(Source::AUDIT_LOG, Clue::HOST_MAINTENANCE, "gpu-002");
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::CANNOT_TELL);
}

TEST_F(DiagnoseTest, AnEarlierOutageMayOverlapTheWindow) {
  SelectNode("gpu-000");
  AddClue(Source::AUDIT_LOG, Clue::HOST_MAINTENANCE, "gpu-000", -120);
  const auto get_verdict = [&](bool ready, int since_minutes) {
    Node node = GpuNode("gpu-000");
    node.ready = ready;
    node.ready_changed = kDisruptionTime + absl::Minutes(since_minutes);
    Add(fleet, node);
    return RunDiagnosis().verdict();
  };
  EXPECT_EQ(get_verdict(true, -85), Diagnosis::RULED_OUT);
  EXPECT_EQ(get_verdict(false, -119), Diagnosis::CAUSED_BY_MAINTENANCE);
  EXPECT_EQ(get_verdict(true, 120), Diagnosis::CANNOT_TELL);
  EXPECT_THAT(RunDiagnosis().summary(), HasSubstr("began earlier"));
  *evidence.mutable_clues(0)->mutable_time() =
      ToProto(kDisruptionTime - absl::Hours(6));
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::RULED_OUT);
}

TEST_F(DiagnoseTest, AHostOfASliceGoesDownWithAnyOther) {
  const auto slice = AddNodes(fleet, TpuNode("", "slice", "2x2x2"), 2);
  SelectNode(slice[0]);
  AddClue(Source::AUDIT_LOG, Clue::HOST_MAINTENANCE, slice[1]);
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::CAUSED_BY_MAINTENANCE);
  EXPECT_THAT(BuildLogFilter(fleet, RunDiagnosis().request()),
              Not(HasSubstr(slice[0])));
}

TEST_F(DiagnoseTest, ANewPodDoesNotShowThatARepairReachedTheJob) {
  ReplacePod();
  AddClue(Source::GKE_LOG, Clue::AUTO_REPAIR, "").set_pool("gpu");
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::RULED_OUT);
}

TEST_F(DiagnoseTest, AnUpgradeExplainsAnEvictionOnlyIfMaintenanceCannot) {
  TerminatePod("EvictionByEvictionAPI", 0, "");
  AddClue(Source::GKE_LOG, Clue::UPGRADE, "").set_pool("gpu");
  EXPECT_EQ(RunDiagnosis().cause(), Clue::UPGRADE);
  evidence.mutable_sources(0)->set_error("403");
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::CANNOT_TELL);
  evidence.mutable_sources(0)->clear_error();
  AddClue(Source::AUDIT_LOG, Clue::HOST_MAINTENANCE, "gpu-002");
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::CANNOT_TELL);
}

TEST_F(DiagnoseTest, APoolRepairDoesNotExplainAMaintenanceMetric) {
  AddClue(Source::GKE_LOG, Clue::AUTO_REPAIR, "").set_pool("gpu");
  AddClue(Source::METRICS, Clue::HOST_MAINTENANCE, "gpu-000");
  EXPECT_EQ(RunDiagnosis().cause(), Clue::HOST_MAINTENANCE);
}

TEST_F(DiagnoseTest, ReportsThatTheSubjectIsNotInTheInput) {
  EXPECT_THAT(RunDiagnosis().summary(), Not(HasSubstr("does not show it")));
  request.set_workload("trian");
  EXPECT_THAT(RunDiagnosis().summary(), HasSubstr("does not show it"));
}

TEST_F(DiagnoseTest, OnlyExportedSinceMakesAnExportComplete) {
  for (Source& source : *evidence.mutable_sources()) source.set_exported(true);
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::CANNOT_TELL);
  *request.mutable_exported_since() = ToProto(kDisruptionTime + absl::Hours(1));
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::CANNOT_TELL);
  *request.mutable_exported_since() = ToProto(kDisruptionTime - absl::Hours(1));
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::RULED_OUT);
}

TEST_F(DiagnoseTest, AnotherExportDoesNotHideAFailedOrTruncatedOne) {
  *request.mutable_exported_since() = ToProto(kNow - absl::Hours(24));
  for (const char* text : {R"({"error": {"code": 403, "message": "no"}})",
                           R"({"entries": [], "nextPageToken": "t"})"}) {
    evidence =
        ParseEvidence(R"([] {"status":"success","data":{"result":[]}})", "a")
            .value();
    evidence.MergeFrom(ParseEvidence(text, "b").value());
    EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::CANNOT_TELL) << text;
  }
}

TEST_F(DiagnoseTest, AMistypedNameRulesNothingOut) {
  AddClue(Source::AUDIT_LOG, Clue::HOST_MAINTENANCE, "gpu-000");
  request.set_workload("trian");
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::CANNOT_TELL);
  SelectNode("gpu000");
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::CANNOT_TELL);
  request.clear_node();
  request.set_pool("gpus");
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::CANNOT_TELL);
}

TEST_F(DiagnoseTest, AnUpgradeOfThePoolCountsOnlyIfItReachedTheWorkload) {
  AddClue(Source::GKE_LOG, Clue::UPGRADE, "").set_pool("gpu");
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::RULED_OUT);
  AddClue(Source::METRICS, Clue::HOST_MAINTENANCE, "gpu-000");
  EXPECT_EQ(RunDiagnosis().cause(), Clue::UPGRADE);
  AddClue(Source::AUDIT_LOG, Clue::HOST_MAINTENANCE, "gpu-000");
  EXPECT_EQ(RunDiagnosis().cause(), Clue::HOST_MAINTENANCE);
}

TEST_F(DiagnoseTest, TheApplicationIsTheCauseOnlyIfMaintenanceIsRuledOut) {
  TerminatePod("Error", 1);
  EXPECT_EQ(RunDiagnosis().cause(), Clue::APPLICATION);
  evidence.mutable_sources(0)->set_error("403");
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::CANNOT_TELL);
  EXPECT_EQ(RunDiagnosis().cause(), Clue::NONE);
}

TEST_F(DiagnoseTest, AnIncompleteSourceRulesNothingOut) {
  const v1::Evidence complete = evidence;
  for (const int index : {0, 1}) {
    evidence = complete;
    *evidence.mutable_sources(index)->mutable_from() = ToProto(kDisruptionTime);
    EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::CANNOT_TELL);
    evidence = complete;
    *evidence.mutable_sources(index)->mutable_to() =
        ToProto(kDisruptionTime - absl::Seconds(1));
    EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::CANNOT_TELL);
    evidence.mutable_sources()->DeleteSubrange(index, 1);
    EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::CANNOT_TELL);
  }
}

TEST_F(DiagnoseTest, ExportedSinceIsLimitedByTheRetentionPeriod) {
  evidence =
      ParseEvidence(R"([] {"status":"success","data":{"result":[]}})", "both")
          .value();
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::CANNOT_TELL);
  *request.mutable_exported_since() = ToProto(kNow - absl::Hours(24 * 90));
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::RULED_OUT);
  *request.mutable_time() = ToProto(kNow - absl::Hours(24 * 60));
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::CANNOT_TELL);
}

TEST_F(DiagnoseTest, ADumpAloneShowsPendingAndOngoingMaintenance) {
  evidence.Clear();
  Add(fleet, WithPendingEvent(GpuNode("gpu-001")));
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::MAINTENANCE_COMING);
  EXPECT_THAT(RunDiagnosis().summary(), HasSubstr("to rule it out"));
  Node down = GpuNode("gpu-000");
  down.maintenance_active = true;
  down.ready = false;
  down.ready_changed = kDisruptionTime;
  Add(fleet, down);
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::CAUSED_BY_MAINTENANCE);
}

TEST_F(DiagnoseTest, ATaintAloneIsNotACause) {
  *request.mutable_time() = ToProto(kNow);
  Node tainted = GpuNode("gpu-000");
  tainted.maintenance_active = true;
  tainted.taints.push_back({gke_labels::kImpendingTerminationTaint});
  Add(fleet, tainted);
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::RULED_OUT);
}

TEST_F(DiagnoseTest, AnEventShowsMaintenanceWithoutLabels) {
  evidence.Clear();
  Add(fleet, Event{.ns = "kube-system",
                   .name = "e",
                   .object_kind = "Node",
                   .object_name = "gpu-000",
                   .reason = "MaintenanceWindowStarted",
                   .last = kDisruptionTime - absl::Minutes(41)});
  EXPECT_EQ(RunDiagnosis().verdict(), Diagnosis::CAUSED_BY_MAINTENANCE);
}

TEST_F(DiagnoseTest, MarksTheProtectionsThatAreInPlace) {
  request.set_workload("llama");
  AddDeployment(fleet, "llama", {"gpu-002", "gpu-003"});
  AddClue(Source::AUDIT_LOG, Clue::HOST_MAINTENANCE, "gpu-002");
  const auto get_states = [&] {
    std::vector<int> states;
    const Diagnosis diagnosis = RunDiagnosis();
    for (const v1::Protection& protection : diagnosis.protections())
      states.push_back(protection.state());
    return states;
  };
  Add(fleet, ClusterFacts{.graceful_termination = true});
  EXPECT_THAT(get_states(),
              ElementsAre(v1::Protection::IN_PLACE, v1::Protection::UNKNOWN,
                          v1::Protection::MISSING));
  Add(fleet, MaxUnavailable("llama", 1));
  Add(fleet, NodePool{.name = "gpu"});
  EXPECT_THAT(get_states(),
              ElementsAre(v1::Protection::IN_PLACE, v1::Protection::MISSING,
                          v1::Protection::IN_PLACE));
}

TEST_F(DiagnoseTest, TheTimelineIsBoundedAndIndependentOfOrder) {
  request.clear_workload();
  for (const std::string& node : AddNodes(fleet, GpuNode(""), 500)) {
    AddClue(Source::AUDIT_LOG, Clue::HOST_MAINTENANCE, node, 3);
    AddClue(Source::AUDIT_LOG, Clue::NONE, node).set_text("note on " + node);
  }
  const Diagnosis first = RunDiagnosis();
  ASSERT_EQ(first.timeline_size(), 12);
  EXPECT_EQ(first.timeline(11).others(), 499);
  std::shuffle(evidence.mutable_clues()->pointer_begin(),
               evidence.mutable_clues()->pointer_end(), std::mt19937(1));
  EXPECT_EQ(RunDiagnosis().SerializeAsString(), first.SerializeAsString());
}

TEST_F(DiagnoseTest, RejectsAnAmbiguousOrIncompleteRequest) {
  request.set_project("another");
  EXPECT_THAT(GetError(), HasSubstr("project"));
  request.clear_project();
  Pod namesake = JobPod("train", 0, "gpu-002");
  namesake.ns = "team";
  Add(fleet, namesake);
  request.set_workload("train");
  EXPECT_THAT(GetError(), HasSubstr("default, team"));
  request.clear_time();
  EXPECT_THAT(GetError(), HasSubstr("time"));
}

}  // namespace
}  // namespace hostwave::test
