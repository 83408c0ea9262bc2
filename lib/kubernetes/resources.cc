#include "kubernetes/resources.h"

#include "absl/strings/str_cat.h"
#include "net/http.h"

namespace hostwave {

std::string Resource::GetPath(absl::string_view ns,
                              absl::string_view name) const {
  std::string path = group.empty() ? "/api" : absl::StrCat("/apis/", group);
  absl::StrAppend(&path, "/", version);
  if (!ns.empty()) absl::StrAppend(&path, "/namespaces/", UrlEscape(ns));
  absl::StrAppend(&path, "/", plural);
  if (!name.empty()) absl::StrAppend(&path, "/", UrlEscape(name));
  return path;
}

std::string Resource::GetName() const {
  return group.empty() ? plural : absl::StrCat(plural, ".", group);
}

absl::Span<const Resource> GetKnownResources() {
  constexpr char kSuspend[] = "/spec/suspend";
  constexpr char kRunPolicy[] = "/spec/runPolicy/suspend";
  static const Resource kResources[] = {
      kPods,
      kNodes,
      {"", "v1", "persistentvolumes", "PersistentVolume"},
      {"policy", "v1", "poddisruptionbudgets", "PodDisruptionBudget"},
      {"resource.k8s.io", "", "resourceslices", "ResourceSlice"},
      {"apps", "v1", "deployments", "Deployment"},
      {"apps", "v1", "replicasets", "ReplicaSet"},
      {"apps", "v1", "statefulsets", "StatefulSet"},
      {"batch", "v1", "jobs", "Job", kSuspend},
      {"jobset.x-k8s.io", "", "jobsets", "JobSet", kSuspend},
      {"leaderworkerset.x-k8s.io", "", "leaderworkersets", "LeaderWorkerSet"},
      {"kubeflow.org", "", "jaxjobs", "JAXJob", kRunPolicy},
      {"kubeflow.org", "", "mpijobs", "MPIJob", kRunPolicy},
      {"kubeflow.org", "", "paddlejobs", "PaddleJob", kRunPolicy},
      {"kubeflow.org", "", "pytorchjobs", "PyTorchJob", kRunPolicy},
      {"kubeflow.org", "", "tfjobs", "TFJob", kRunPolicy},
      {"kubeflow.org", "", "xgboostjobs", "XGBoostJob", kRunPolicy},
      {"trainer.kubeflow.org", "", "trainjobs", "TrainJob", kSuspend},
      {"workload.codeflare.dev", "", "appwrappers", "AppWrapper", kSuspend},
      {"ray.io", "", "rayclusters", "RayCluster"},
      {"ray.io", "", "rayjobs", "RayJob"},
      {std::string(kKueueGroup), "", "workloads", "Workload", "", false},
  };
  return kResources;
}

}  // namespace hostwave
