#include "kubernetes/kueue.h"

#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "kubernetes/annotations.h"
#include "model/gke_labels.h"

namespace hostwave {
namespace {

// The label by which a Workload that a run holds can be listed.
constexpr char kHeldLabel[] = "hostwave/held";
// The annotation that lists the jobs that it is held for: "Job/a,Job/b".
constexpr char kHeldFor[] = "hostwave/held-for";
// Bounds the walk up owner references, which can be cyclic.
constexpr int kMaxOwnerDepth = 6;

// The paths of the Workloads that match `selector`; none without Kueue.
absl::StatusOr<std::vector<std::string>> ListWorkloads(
    KubeApi& api, absl::Span<const Resource> installed, const std::string& ns,
    absl::string_view selector) {
  std::vector<std::string> paths;
  const auto* resource =
      std::ranges::find(installed, kKueueGroup, &Resource::group);
  if (resource == installed.end()) return paths;
  HOSTWAVE_ASSIGN_OR_RETURN(
      const json list,
      api.Get(resource->GetPath(ns) + "?labelSelector=" + UrlEscape(selector)));
  for (const json& item : GetField(list, "items"))
    paths.push_back(resource->GetPath(ns, GetString(item, "metadata", "name")));
  return paths;
}

// The object's controlling owner reference; null if it has none.
json FindOwnerReference(const json& object) {
  for (const json& owner : GetField(object, "metadata", "ownerReferences")) {
    if (GetField(owner, "controller") == true) return owner;
  }
  return nullptr;
}

// Reads an owner of any kind. Discovery gives the name of its resource.
absl::StatusOr<json> GetOwner(KubeApi& api, const std::string& ns,
                              const json& reference) {
  const std::string api_version = GetString(reference, "apiVersion");
  const size_t slash = api_version.find('/');
  Resource resource = {.group = slash == api_version.npos
                                    ? ""
                                    : UrlEscape(api_version.substr(0, slash)),
                       .version = UrlEscape(api_version.substr(slash + 1))};
  HOSTWAVE_ASSIGN_OR_RETURN(const json discovery, api.Get(resource.GetPath()));
  for (const json& served : GetField(discovery, "resources")) {
    resource.plural = GetString(served, "name");
    if (GetField(served, "kind") != GetField(reference, "kind") ||
        absl::StrContains(resource.plural, '/')) {
      continue;
    }
    return api.Get(
        resource.GetPath(GetField(served, "namespaced") == true ? ns : "",
                         GetString(reference, "name")));
  }
  return absl::NotFoundError(
      absl::StrCat(api_version, " has no kind ", GetString(reference, "kind")));
}

std::string FormatHolder(const v1::WorkloadRef& job) {
  return absl::StrCat(job.kind(), "/", job.name());
}

std::set<std::string> ReadHolders(const json& workload) {
  return absl::StrSplit(
      GetString(workload, "metadata", "annotations", kHeldFor), ',',
      absl::SkipEmpty());
}

}  // namespace

absl::StatusOr<std::vector<std::string>> FindKueueWorkloads(
    KubeApi& api, absl::Span<const Resource> installed, const json& job) {
  std::vector<std::string> paths;
  if (!std::ranges::contains(installed, kKueueGroup, &Resource::group))
    return paths;
  const std::string ns = GetString(job, "metadata", "namespace");
  const auto list_by_uid = [&](const std::string& uid) {
    return ListWorkloads(api, installed, ns,
                         absl::StrCat(kKueueGroup, "/job-uid=", uid));
  };
  HOSTWAVE_ASSIGN_OR_RETURN(paths,
                            list_by_uid(GetString(job, "metadata", "uid")));
  json reference = FindOwnerReference(job);
  for (int depth = 0;
       paths.empty() && !reference.is_null() && depth < kMaxOwnerDepth;
       ++depth) {
    HOSTWAVE_ASSIGN_OR_RETURN(paths, list_by_uid(GetString(reference, "uid")));
    if (!paths.empty()) break;
    const absl::StatusOr<json> owner = GetOwner(api, ns, reference);
    if (absl::IsPermissionDenied(owner.status()) ||
        absl::IsNotFound(owner.status())) {
      break;
    }
    HOSTWAVE_RETURN_IF_ERROR(owner.status());
    reference = FindOwnerReference(*owner);
  }
  return paths;
}

absl::StatusOr<bool> DeactivateWorkloads(KubeApi& api,
                                         absl::Span<const std::string> paths,
                                         const v1::WorkloadRef& job,
                                         const std::string& run) {
  const auto deactivate = [&](const json& workload) {
    json patch;
    const bool is_held = IsHeldBy(workload, run);
    if (GetField(workload, "spec", "active") == false && !is_held) return patch;
    std::set<std::string> holders;
    if (is_held) holders = ReadHolders(workload);
    holders.insert(FormatHolder(job));
    patch["spec"]["active"] = false;
    patch["metadata"]["labels"][kHeldLabel] = "true";
    MutableAnnotation(patch, gke_labels::kHeldBy) = run;
    MutableAnnotation(patch, kHeldFor) = absl::StrJoin(holders, ",");
    return patch;
  };
  bool holds_any = false;
  for (const std::string& path : paths) {
    const absl::StatusOr<json> edited = api.Edit(path, deactivate);
    HOSTWAVE_RETURN_IF_ERROR(IgnoreNotFound(edited.status()));
    holds_any |= edited.ok() && IsHeldBy(*edited, run);
  }
  return holds_any;
}

absl::StatusOr<std::vector<std::string>> FindHeldWorkloads(
    KubeApi& api, absl::Span<const Resource> installed, const std::string& ns) {
  return ListWorkloads(api, installed, ns, kHeldLabel);
}

absl::Status ReleaseWorkloads(KubeApi& api, absl::Span<const std::string> paths,
                              const v1::WorkloadRef& job,
                              const std::string& run) {
  const auto release = [&](const json& workload) {
    json patch;
    if (!IsHeldBy(workload, run)) return patch;
    std::set<std::string> holders = ReadHolders(workload);
    const bool was_holder = holders.erase(FormatHolder(job)) > 0;
    if (!holders.empty()) {
      if (was_holder)
        MutableAnnotation(patch, kHeldFor) = absl::StrJoin(holders, ",");
      return patch;
    }
    patch["spec"]["active"] = true;
    patch["metadata"]["labels"][kHeldLabel] = nullptr;
    MutableAnnotation(patch, gke_labels::kHeldBy) = nullptr;
    MutableAnnotation(patch, kHeldFor) = nullptr;
    return patch;
  };
  for (const std::string& path : paths)
    HOSTWAVE_RETURN_IF_ERROR(IgnoreNotFound(api.Edit(path, release).status()));
  return absl::OkStatus();
}

}  // namespace hostwave
