#include "workload/role.h"

#include <string>

#include "gtest/gtest.h"
#include "support/builders.h"

namespace hostwave::test {
namespace {

Pod MakeOwnedPod(const std::string& api_version, const std::string& kind,
                 const Labels& labels, const Labels& annotations = {}) {
  return {.name = "p",
          .labels = labels,
          .annotations = annotations,
          .controller = {api_version, kind, "owner"}};
}

Role GetRole(const Pod& pod, const Fleet& fleet = {},
             const v1::Policy& policy = {}) {
  return DeriveRole(fleet, Rules::Compile(policy).value(), pod);
}

const Labels& GetIndexedLabels() {
  static const Labels kIndexed = {
      {"batch.kubernetes.io/job-completion-index", "0"}};
  return kIndexed;
}

TEST(Role, EveryKindOfGangIsRecognised) {
  Pod native = MakeOwnedPod("batch/v1", "Job", {});
  native.gang = "g";
  const struct {
    Pod pod;
    std::string gang;
    PodKind kind;
    std::string suspends;
  } cases[] = {
      {MakeOwnedPod("batch/v1", "Job", {}, GetIndexedLabels()), "Job owner",
       PodKind::kBatch, "Job"},
      {MakeOwnedPod("batch/v1", "Job",
                    {{"jobset.sigs.k8s.io/jobset-name", "js"}},
                    GetIndexedLabels()),
       "JobSet js", PodKind::kBatch, "JobSet"},
      {MakeOwnedPod("apps/v1", "StatefulSet",
                    {{"leaderworkerset.sigs.k8s.io/name", "lws"},
                     {"leaderworkerset.sigs.k8s.io/group-index", "2"}}),
       "LeaderWorkerSet group lws/2", PodKind::kServing, ""},
      {MakeOwnedPod("batch/v1", "Job",
                    {{"kueue.x-k8s.io/pod-group-name", "label"}},
                    {{"kueue.x-k8s.io/pod-group-name", "note"}}),
       "Kueue pod group note", PodKind::kFragile, "Job"},
      {MakeOwnedPod("batch.volcano.sh/v1alpha1", "Job", {},
                    {{"scheduling.k8s.io/group-name", "v"}}),
       "Volcano group v", PodKind::kFragile, ""},
      {MakeOwnedPod("batch/v1", "Job", {},
                    {{"scheduling.volcano.sh/group-name", "v"}}),
       "Volcano group v", PodKind::kBatch, "Job"},
      {MakeOwnedPod("batch/v1", "Job",
                    {{"scheduling.x-k8s.io/pod-group", "c"}}),
       "pod group c", PodKind::kBatch, "Job"},
      {MakeOwnedPod("kubeflow.org/v1", "PyTorchJob",
                    {{"training.kubeflow.org/job-name", "k"}}),
       "Kubeflow job k", PodKind::kBatch, "PyTorchJob"},
      {MakeOwnedPod("ray.io/v1", "RayCluster",
                    {{"ray.io/cluster", "r"},
                     {"ray.io/worker-group-replica-name", "a"}}),
       "Ray replica r/a", PodKind::kServing, ""},
      {native, "gang g", PodKind::kBatch, "Job"},
      {MakeOwnedPod("batch/v1", "Job", {}), "", PodKind::kBatch, "Job"},
      {MakeOwnedPod("apps/v1", "ReplicaSet", {},
                    {{"scheduling.k8s.io/group-name", "podgroup-1"}}),
       "", PodKind::kServing, ""},
  };
  for (const auto& each : cases) {
    const Role role = GetRole(each.pod);
    EXPECT_EQ(role.gang, each.gang);
    EXPECT_EQ(role.kind, each.kind) << each.gang;
    EXPECT_EQ(role.suspend ? role.workload.kind : "", each.suspends)
        << each.gang;
  }
}

TEST(Role, ATrainJobIsSuspendedInPlaceOfItsJobSet) {
  Fleet fleet;
  Add(fleet, Controller{.kind = "JobSet",
                        .name = "js",
                        .controller = {"trainer.kubeflow.org/v1alpha1",
                                       "TrainJob", "t"}});
  const Role role =
      GetRole(MakeOwnedPod("batch/v1", "Job",
                           {{"jobset.sigs.k8s.io/jobset-name", "js"}}),
              fleet);
  EXPECT_EQ(role.workload.kind, "TrainJob");
  EXPECT_TRUE(role.suspend);
}

TEST(Role, ACronJobsJobIsSuspendedItself) {
  Fleet fleet;
  Add(fleet, Controller{.kind = "Job",
                        .name = "owner",
                        .controller = {"batch/v1", "CronJob", "c"}});
  EXPECT_EQ(GetRole(MakeOwnedPod("batch/v1", "Job", {}), fleet).workload.kind,
            "Job");
}

TEST(Role, ADeploymentIsFoundWithoutItsReplicaSet) {
  Pod pod =
      MakeOwnedPod("apps/v1", "ReplicaSet", {{"pod-template-hash", "5d8f"}});
  pod.controller.name = "llama-5d8f";
  EXPECT_EQ(GetRole(pod).workload,
            (OwnerRef{"apps/v1", "Deployment", "llama"}));
}

TEST(Role, ThePolicySaysWhichPodsAreAGang) {
  v1::Policy policy;
  policy.set_independent_pods("sweep");
  policy.add_gangs()->set_label("run");
  EXPECT_EQ(GetRole(MakeOwnedPod("batch/v1", "Job", {{"sweep", "1"}},
                                 GetIndexedLabels()),
                    {}, policy)
                .gang,
            "");
  EXPECT_EQ(GetRole(MakeOwnedPod("apps/v1", "StatefulSet", {{"run", "7"}}), {},
                    policy)
                .gang,
            "gang run=7");
}

TEST(Role, DaemonSetMirrorAndFinishedPodsAreIgnored) {
  EXPECT_EQ(GetRole(MakeOwnedPod("apps/v1", "DaemonSet", {})).kind,
            PodKind::kIgnored);
  EXPECT_EQ(GetRole({.name = "p", .mirror = true}).kind, PodKind::kIgnored);
  EXPECT_EQ(GetRole({.name = "p", .phase = PodPhase::kSucceeded}).kind,
            PodKind::kIgnored);
}

TEST(Role, PodsThatWouldBeLostAreFragile) {
  Fleet fleet;
  Add(fleet, Volume{.name = "ssd",
                    .claim_ns = "default",
                    .claim_name = "data",
                    .local = true});
  Add(fleet, Controller{.kind = "RayCluster",
                        .name = "owner",
                        .controller = {"ray.io/v1", "RayJob", "j"}});
  Pod local = MakeOwnedPod("apps/v1", "StatefulSet", {});
  local.volume_claims = {"data"};
  EXPECT_EQ(GetRole(local, fleet).kind, PodKind::kFragile);
  EXPECT_EQ(GetRole(local).kind, PodKind::kServing);
  EXPECT_EQ(GetRole({.name = "bare"}).kind, PodKind::kFragile);
  EXPECT_EQ(GetRole(MakeOwnedPod("ray.io/v1", "RayCluster", {}), fleet).kind,
            PodKind::kFragile);
}

TEST(Role, ARayHeadIsFragileUnlessItIsFaultTolerant) {
  const Labels head = {{"ray.io/node-type", "head"}};
  EXPECT_EQ(GetRole(MakeOwnedPod("ray.io/v1", "RayCluster", head)).kind,
            PodKind::kFragile);
  EXPECT_EQ(GetRole(MakeOwnedPod("ray.io/v1", "RayCluster", head,
                                 {{"ray.io/ft-enabled", "true"}}))
                .kind,
            PodKind::kServing);
}

}  // namespace
}  // namespace hostwave::test
