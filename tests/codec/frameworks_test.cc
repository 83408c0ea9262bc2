// Decoding of the fields that classify workloads and determine node recovery.

#include "base/file.h"
#include "fixtures/fleet_fixture.h"
#include "model/derived_annotations.h"
#include "model/hardware.h"
#include "support/paths.h"

namespace hostwave::test {
namespace {

// The parameter is whether the dump passes through a snapshot.
class FrameworkFields : public testing::TestWithParam<bool> {
 protected:
  static Fleet LoadFleet() {
    Fleet source = ParseDump(
        ReadFile(GetSourcePath("tests/data/frameworks.yaml")).value());
    if (GetParam()) return ParseDump(WriteSnapshot(source));
    return source;
  }
  const Node& GetNode(const std::string& name) const {
    return fleet_.node(fleet_.FindNode(name).value());
  }
  const Pod& GetPod(const std::string& name) const {
    return fleet_.pod(fleet_.FindPod("ml", name).value());
  }
  const Controller& GetController(const std::string& kind,
                                  const std::string& name) const {
    return *fleet_.FindController(kind, "ml", name);
  }

  const Fleet fleet_ = LoadFleet();
};
INSTANTIATE_TEST_SUITE_P(, FrameworkFields, testing::Bool(),
                         [](const auto& info) {
                           return info.param ? "snapshot" : "source";
                         });

TEST_P(FrameworkFields, RestartPolicyDecidesWhetherAPodGroupIsAGang) {
  EXPECT_TRUE(GetPod("step").runs_once);
  EXPECT_EQ(GetPod("step").gang, "steps");
  EXPECT_FALSE(GetPod("server").runs_once);
  EXPECT_EQ(GetPod("server").gang, "");
}

TEST_P(FrameworkFields, OnlyAWritableDataDirectoryCountsAsAHostPath) {
  EXPECT_TRUE(GetPod("step").writes_host_path);
  EXPECT_FALSE(GetPod("server").writes_host_path);
}

TEST_P(FrameworkFields, AnEphemeralVolumeHasAClaimThatACsiLabelCanPin) {
  EXPECT_THAT(GetPod("step").volume_claims, ElementsAre("step-scratch"));
  EXPECT_TRUE(fleet_.FindVolume("ml", "step-scratch")->local);
  EXPECT_FALSE(fleet_.FindVolume("ml", "zonal")->local);
}

TEST_P(FrameworkFields, ExtendedResourcesAreDevices) {
  EXPECT_THAT(fleet_.CountDevices(GetNode("mig")),
              ElementsAre(DeviceCount{"nvidia.com/mig-1g.10gb", 7},
                          DeviceCount{"nvidia.com/mig-3g.40gb", 2}));
}

TEST_P(FrameworkFields, ResourceSlicesCountDevicesWithNoBlockingTaint) {
  EXPECT_THAT(
      fleet_.CountDevices(GetNode("dra")),
      ElementsAre(DeviceCount{"dra.net", 1}, DeviceCount{"gpu.nvidia.com", 2}));
}

TEST_P(FrameworkFields, AcceleratorsArePhysicalGpus) {
  for (const char* name : {"mig", "time-shared", "partitioned"}) {
    EXPECT_EQ(GetNode(name).hardware.accelerators, 2) << name;
    EXPECT_EQ(GetNode(name).hardware.accelerator_kind, AcceleratorKind::kGpu);
  }
  EXPECT_EQ(GetNode("partitioned-unknown").hardware.accelerators, 0);
}

TEST_P(FrameworkFields, A5xHostsShareAnNvlinkDomain) {
  const Hardware& hardware = GetNode("dra").hardware;
  EXPECT_TRUE(IsNvlinkMachine(hardware));
  EXPECT_EQ(hardware.domain, "rack-1");
  EXPECT_EQ(hardware.accelerators, 4);
}

TEST_P(FrameworkFields, Controllers) {
  EXPECT_TRUE(GetController("Job", "complete").finished);
  EXPECT_TRUE(GetController("AppWrapper", "failed").finished);
  EXPECT_TRUE(GetController("AppWrapper", "failed").suspended);
  EXPECT_FALSE(GetController("PyTorchJob", "running").finished);
  EXPECT_EQ(GetController("PyTorchJob", "running").suspend_manager, "argocd");
  EXPECT_EQ(GetController("LeaderWorkerSet", "limited").retries_left, 0);
  EXPECT_TRUE(GetController("StatefulSet", "parallel").parallel_pod_management);
}

TEST_P(FrameworkFields, EvictionRespondersAndLifecycleConditionsAreKept) {
  EXPECT_EQ(GetPod("server").annotations.Get(
                derived_annotations::kEvictionResponders),
            "example.com/migrate,example.com/flush");
  EXPECT_EQ(
      GetNode("mig").annotations.Get(derived_annotations::kLifecycleConditions),
      "DrainInProgress,MaintenancePlanned");
  EXPECT_FALSE(GetNode("mig").down());
}

TEST(ResourceSliceTest, ADeleteEventRemovesItsDevices) {
  const std::string slice = R"({"apiVersion": "resource.k8s.io/v1",
    "kind": "ResourceSlice", "metadata": {"name": "s"},
    "spec": {"nodeName": "a", "driver": "d", "devices": [{"name": "0"}]}})";
  EXPECT_EQ(ParseDump(slice).CountDevices({.name = "a"}).size(), 1);
  EXPECT_TRUE(ParseDump(absl::StrCat(slice, R"({"type": "DELETED", "object": )",
                                     slice, "}"))
                  .CountDevices({.name = "a"})
                  .empty());
}

TEST(ResizeTest, APodHoldsTheLargerOfItsSpecAndItsStatus) {
  const auto read_requests = [](const std::string& resize_reason) {
    return ParseSingle<Pod>(absl::StrCat(R"(
kind: Pod
metadata: {name: p}
spec:
  initContainers:
  - {name: sidecar, restartPolicy: Always, resources: {requests: {cpu: 1}}}
  containers:
  - {name: main, resources: {requests: {cpu: 4, memory: 100, nvidia.com/gpu: 1}}}
status:
  initContainerStatuses: [{name: sidecar, resources: {requests: {cpu: 2}}}]
  containerStatuses:
  - name: main
    allocatedResources: {cpu: 3, memory: 100}
    resources: {requests: {cpu: 2, memory: 200}}
  conditions: [{type: PodResizePending, reason: )",
                                         resize_reason, "}]"))
        .requests;
  };
  EXPECT_EQ(read_requests("Deferred"), (Resources{6000, 200, 1, 0, 1}));
  EXPECT_EQ(read_requests("Infeasible"), (Resources{5000, 200, 1, 0, 1}));
}

// A JobSet with a CPU job "driver" and a GPU job "workers", whose
// podFailurePolicy has `pod_action` for DisruptionTarget.
Controller ReadJobSet(const std::string& rules,
                      const std::string& pod_action = "Count") {
  return ParseSingle<Controller>(absl::StrCat(R"(
kind: JobSet
metadata: {name: s}
spec:
  failurePolicy: {maxRestarts: 2, rules: [)",
                                              rules, R"(]}
  replicatedJobs:
  - name: driver
  - name: workers
    template:
      spec:
        template: {spec: {containers: [{resources: {limits: {nvidia.com/gpu: 8}}}]}}
        podFailurePolicy:
          rules: [{onPodConditions: [{type: DisruptionTarget}], action: )",
                                              pod_action, "}]"));
}

TEST(JobSetRulesTest, ARuleCountsOnlyIfADisruptionMatchesIt) {
  const struct {
    std::string condition;
    std::string pod_action;
    bool expected;
  } cases[] = {
      {"name: all", "Count", true},
      {"onJobFailureReasons: [BackoffLimitExceeded]", "Count", true},
      {"onJobFailureReasons: [DeadlineExceeded]", "Count", false},
      {"onJobFailureReasons: [PodFailurePolicy]", "Count", false},
      {"onJobFailureReasons: [PodFailurePolicy]", "FailJob", true},
      {"onJobFailureMessagePatterns: [exit code 42]", "FailJob", false},
      {"onJobFailureMessagePatterns: [DisruptionTarget]", "FailJob", true},
      {"targetReplicatedJobs: [workers]", "Count", true},
      {"targetReplicatedJobs: [driver]", "Count", false},
  };
  for (const char* action : {"RestartJobSetAndIgnoreMaxRestarts",
                             "RestartJobAndIgnoreMaxRestarts"}) {
    for (const auto& [condition, pod_action, expected] : cases) {
      const std::string rule =
          absl::StrCat("{action: ", action, ", ", condition, "}");
      EXPECT_EQ(ReadJobSet(rule, pod_action).ignores_disruption, expected)
          << rule << " after " << pod_action;
    }
  }
}

TEST(JobSetRulesTest, TheFirstMatchingRuleApplies) {
  const Controller set = ReadJobSet(
      "{action: FailJobSet}, {action: RestartJobSetAndIgnoreMaxRestarts}");
  EXPECT_FALSE(set.ignores_disruption);
  EXPECT_EQ(set.retries_left, 0);
  EXPECT_EQ(ReadJobSet("{action: RestartJob}").retries_left, 2);
}

}  // namespace
}  // namespace hostwave::test
