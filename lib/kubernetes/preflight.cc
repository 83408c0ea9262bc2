#include "kubernetes/preflight.h"

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "kubernetes/lease.h"

namespace hostwave {
namespace {

template <typename... Parts>
absl::Status MakePreconditionError(const Parts&... parts) {
  return absl::FailedPreconditionError(absl::StrCat(parts...));
}

absl::Status CheckClusterIdentity(const v1::Plan& plan, const Fleet& fleet) {
  constexpr char kWrongCluster[] = "the plan was made for another cluster: ";
  const std::string& uid = plan.cluster().uid();
  if (!uid.empty()) {
    if (uid == fleet.facts().uid) return absl::OkStatus();
    return MakePreconditionError(
        kWrongCluster, "its namespace kube-system has the UID ", uid,
        ", and this one's has ", fleet.facts().uid.value_or("none"));
  }
  std::set<std::string> present;
  std::set<std::string> absent;
  for (const v1::Task& task : plan.tasks()) {
    for (const std::string& node : task.nodes()) {
      (fleet.FindNode(node).has_value() ? present : absent).insert(node);
    }
  }
  if (absent.size() <= present.size()) return absl::OkStatus();
  return MakePreconditionError(
      kWrongCluster, "more than half of its nodes are not in this cluster (",
      FormatList(absent), ")");
}

bool IsAutopilot(const Fleet& fleet) {
  if (fleet.cluster() != nullptr) return fleet.cluster()->autopilot;
  // Without GKE's API, use node names: Autopilot's begin with "gk3-", and
  // Standard's with "gke-".
  return std::ranges::any_of(fleet.nodes().ids(), [&](NodeId id) {
    return fleet.node(id).name.starts_with("gk3-");
  });
}

struct Permission {
  std::string verb;
  Resource resource;
  std::string subresource;
  std::string ns;
  std::string name;
};

std::vector<Permission> GetRequiredPermissions(
    const v1::Plan& plan, absl::Span<const Resource> installed) {
  const std::string ns(kLeaseNamespace);
  const std::string name(kLeaseName);
  std::vector<Permission> required = {{"get", kNodes},
                                      {"patch", kNodes},
                                      {"get", kPods},
                                      {"create", kPods, "eviction"},
                                      {"get", kLeases, "", ns, name},
                                      {"patch", kLeases, "", ns, name}};
  if (!plan.request().policy().override_budgets().empty()) {
    required.push_back({"delete", kPods});
  }
  // A job of any kind may start after the plan was made.
  for (const Resource& resource : installed) {
    required.push_back({resource.mirrored ? "watch" : "list", resource});
    if (!resource.suspend_field.empty() || resource.group == kKueueGroup) {
      required.push_back({"get", resource});
      required.push_back({"patch", resource});
    }
  }
  return required;
}

absl::StatusOr<bool> IsGranted(KubeApi& api, const Permission& permission) {
  json request;
  request["spec"]["resourceAttributes"] = {
      {"verb", permission.verb},
      {"group", permission.resource.group},
      {"resource", permission.resource.plural},
      {"subresource", permission.subresource},
      {"namespace", permission.ns},
      {"name", permission.name}};
  HOSTWAVE_ASSIGN_OR_RETURN(
      const json review,
      api.Create("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
                 request));
  return GetField(review, "status", "allowed") == true;
}

}  // namespace

absl::Status CheckCluster(const v1::Plan& plan, const Fleet& fleet) {
  HOSTWAVE_RETURN_IF_ERROR(CheckClusterIdentity(plan, fleet));
  if (!IsAutopilot(fleet)) return absl::OkStatus();
  return MakePreconditionError(
      "this is an Autopilot cluster, where GKE repairs a node that stays "
      "cordoned");
}

absl::Status CheckPermissions(KubeApi& api, const v1::Plan& plan) {
  HOSTWAVE_ASSIGN_OR_RETURN(const std::vector<Resource> installed,
                            api.Discover());
  std::vector<std::string> missing;
  for (const Permission& permission : GetRequiredPermissions(plan, installed)) {
    HOSTWAVE_ASSIGN_OR_RETURN(const bool granted, IsGranted(api, permission));
    if (granted) continue;
    missing.push_back(absl::StrCat(
        permission.verb, " ", permission.resource.GetName(),
        permission.subresource.empty() ? "" : "/", permission.subresource));
  }
  if (missing.empty()) return absl::OkStatus();
  return absl::PermissionDeniedError(
      absl::StrCat("the run needs permission to ", absl::StrJoin(missing, ", "),
                   "; see deploy/rbac.yaml"));
}

}  // namespace hostwave
