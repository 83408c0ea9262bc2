#include "workload/frameworks.h"

#include <algorithm>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "model/gke_labels.h"

namespace hostwave {
namespace {

using enum OwnerBehavior;

constexpr char kLeaderWorkerSetName[] = "leaderworkerset.sigs.k8s.io/name";
constexpr char kLeaderWorkerSetGroup[] =
    "leaderworkerset.sigs.k8s.io/group-index";
constexpr char kKServeService[] = "serving.kserve.io/inferenceservice";
constexpr char kOmeService[] = "ome.io/inferenceservice";
constexpr char kRayNodeType[] = "ray.io/node-type";
constexpr char kRayJobFragility[] =
    "belongs to a RayJob, which fails when it loses a pod";
constexpr char kVolcanoJobFragility[] =
    "belongs to a Volcano Job, which cannot be suspended and may use one of "
    "its maxRetry on each eviction";

constexpr KnownOwner kOwners[] = {
    {"apps", "ReplicaSet", kReplacesPods},
    {"apps", "Deployment", kReplacesPods},
    {"apps", "StatefulSet", kReplacesPods},
    {"batch", "Job", kSuspendableJob},
    {"v1", "ReplicationController", kReplacesPods},
    {"argoproj.io", "Rollout", kReplacesPods},
    {"leaderworkerset.x-k8s.io", "LeaderWorkerSet", kReplacesPods},
    {"ray.io", "RayCluster", kReplacesPods},
    {"slinky.slurm.net", "NodeSet", kReplacesPods},
    {"grove.io", "PodClique", kReplacesPods},
    {"grove.io", "PodCliqueScalingGroup", kReplacesPods},
    {"workload.serving.volcano.sh", "ModelServing", kReplacesGroups},
    {"serving.kserve.io", "InferenceService", kReplacesGroups},
    {"ome.io", "InferenceService", kReplacesGroups},
    {"jobset.x-k8s.io", "JobSet", kSuspendableJob},
    {"trainer.kubeflow.org", "TrainJob", kSuspendableJob},
    {"kubeflow.org", "PyTorchJob", kSuspendableJob},
    {"kubeflow.org", "TFJob", kSuspendableJob},
    {"kubeflow.org", "MPIJob", kSuspendableJob},
    {"kubeflow.org", "XGBoostJob", kSuspendableJob},
    {"kubeflow.org", "PaddleJob", kSuspendableJob},
    {"kubeflow.org", "JAXJob", kSuspendableJob},
    {"workload.codeflare.dev", "AppWrapper", kSuspendableJob},
    {"ray.io", "RayJob", kRunsOnce, kRayJobFragility},
    {"batch.volcano.sh", "Job", kRunsOnce, kVolcanoJobFragility},
    {"argoproj.io", "Workflow", kRunsOnce},
    {"sparkoperator.k8s.io", "SparkApplication", kRunsOnce},
    {"tekton.dev", "TaskRun", kRunsOnce},
};

constexpr KnownGroup kGroups[] = {
    {.display_name = "JobSet",
     .keys = {"jobset.sigs.k8s.io/jobset-name"},
     .owner_api_version = "jobset.x-k8s.io/v1alpha2",
     .owner_kind = "JobSet"},
    {.display_name = "LeaderWorkerSet group",
     .keys = {kLeaderWorkerSetName, kLeaderWorkerSetGroup},
     .size_key = "leaderworkerset.sigs.k8s.io/size",
     .owner_api_version = "leaderworkerset.x-k8s.io/v1",
     .owner_kind = "LeaderWorkerSet"},
    {.display_name = "Kubeflow job",
     .keys = {"training.kubeflow.org/job-name"}},
    {.display_name = "Ray replica",
     .keys = {"ray.io/cluster", "ray.io/worker-group-replica-name"}},
    {.display_name = "Grove replica",
     .keys = {"grove.io/podcliquescalinggroup",
              "grove.io/podcliquescalinggroup-replica-index"},
     .owner_api_version = "grove.io/v1alpha1",
     .owner_kind = "PodCliqueScalingGroup"},
    {.display_name = "Kthena group",
     .keys = {"modelserving.volcano.sh/group-name"}},
    {.display_name = "OME instance",
     .keys = {kOmeService, "component", "ome.io/instance-index"}},
    {.display_name = "Kueue pod group",
     .keys = {"kueue.x-k8s.io/pod-group-name"},
     .size_key = "kueue.x-k8s.io/pod-group-total-count",
     .is_scheduler_group = true,
     .job_fragility =
         "is in a Kueue pod group, whose pods are never re-created",
     .coupling_keys = {"kueue.x-k8s.io/tas",
                       "kueue.x-k8s.io/podset-required-topology",
                       "kueue.x-k8s.io/podset-preferred-topology",
                       "kueue.x-k8s.io/podset-unconstrained-topology"},
     .coupling_fragility =
         "was placed by Kueue's topology-aware scheduling, which stops every "
         "replica if it finds no replacement for a drained node"},
    {.display_name = "Volcano group",
     .keys = {"scheduling.k8s.io/group-name"},
     .is_scheduler_group = true},
    {.display_name = "Volcano group",
     .keys = {"scheduling.volcano.sh/group-name"},
     .is_scheduler_group = true},
    {.display_name = "KAI pod group",
     .keys = {"pod-group-name"},
     .is_scheduler_group = true},
    {.display_name = "pod group",
     .keys = {"scheduling.x-k8s.io/pod-group"},
     .is_scheduler_group = true},
    {.display_name = "pod group",
     .keys = {gke_labels::kSchedulingGroup},
     .is_scheduler_group = true},
};

constexpr absl::string_view kApplicationLabels[] = {
    kKServeService, kOmeService, "nvidia.com/dynamo-graph-deployment-name",
    "app.kubernetes.io/instance"};

constexpr absl::string_view kComponentLabels[] = {
    "nvidia.com/dynamo-component", "app.kubernetes.io/component", "component"};

}  // namespace

KnownOwner FindKnownOwner(const OwnerRef& owner) {
  const absl::string_view version = owner.api_version;
  const absl::string_view group = version.substr(0, version.find('/'));
  // A program that builds its own pods may omit the apiVersion.
  const auto* known = std::ranges::find_if(kOwners, [&](const auto& entry) {
    return entry.kind == owner.kind && (group.empty() || entry.group == group);
  });
  return known == std::end(kOwners) ? KnownOwner() : *known;
}

absl::Span<const KnownGroup> GetKnownGroups() { return kGroups; }

absl::string_view FindApplicationLabel(const Pod& pod) {
  for (const absl::string_view key : kApplicationLabels) {
    if (pod.labels.Has(key)) return key;
  }
  // Grove gives it the name of the PodCliqueSet.
  constexpr absl::string_view kPartOf = "app.kubernetes.io/part-of";
  return pod.controller.kind == "PodClique" && pod.labels.Has(kPartOf) ? kPartOf
                                                                       : "";
}

absl::string_view FindComponent(const Pod& pod) {
  for (const absl::string_view key : kComponentLabels) {
    if (const auto value = pod.labels.Find(key)) return *value;
  }
  return "";
}

PredictorPart FindPredictorPart(const Pod& pod) {
  const absl::string_view service = pod.labels.Get(kKServeService);
  absl::string_view owner = pod.controller.name;
  if (service.empty() || !absl::ConsumePrefix(&owner, service) ||
      !absl::ConsumePrefix(&owner, "-predictor")) {
    return {};
  }
  return {service, absl::StartsWith(owner, "-worker") ? "worker" : "head"};
}

OwnerRef FindAppWrapper(const Pod& pod) {
  const auto name = pod.labels.Find("workload.codeflare.dev/appwrapper");
  if (!name) return {};
  return {"workload.codeflare.dev/v1beta2", "AppWrapper", std::string(*name)};
}

absl::string_view FindFrameworkFragility(const Pod& pod) {
  if (pod.labels.Get("ray.io/originated-from-crd") == "RayJob")
    return kRayJobFragility;
  if (pod.labels.Get(kRayNodeType) == "head" &&
      pod.annotations.Get("ray.io/ft-enabled") != "true" &&
      pod.labels.Get("ray.io/ft-enabled") != "true") {
    return "is a Ray head with no fault tolerance, so its cluster would lose "
           "its state";
  }
  return "";
}

bool IsGpuReservation(const Pod& pod) {
  return pod.controller.kind.empty() && pod.labels.Has("runai-gpu-group") &&
         absl::EndsWith(pod.labels.Get("app"), "-reservation");
}

absl::string_view GetReadinessClass(const Pod& pod) {
  return pod.labels.Get(kRayNodeType);
}

absl::string_view FindDoNotDisruptAnnotation(const Pod& pod) {
  constexpr absl::string_view kKarpenter = "karpenter.sh/do-not-disrupt";
  if (pod.annotations.Get(kKarpenter) == "true") return kKarpenter;
  return pod.annotations.Get(gke_labels::kSafeToEvict) == "false"
             ? gke_labels::kSafeToEvict
             : "";
}

std::string FindGroupLeaderName(const Pod& pod) {
  const auto name = pod.labels.Find(kLeaderWorkerSetName);
  const auto group = pod.labels.Find(kLeaderWorkerSetGroup);
  return name && group ? absl::StrCat(*name, "-", *group) : "";
}

}  // namespace hostwave
