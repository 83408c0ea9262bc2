#include "gke/pool_definition.h"

#include <algorithm>

#include "model/gke_labels.h"

namespace hostwave {
namespace {

constexpr char kTrialLabel[] = "hostwave-trial-of";

// A denylist, since an allowlist would drop fields that GKE adds in future.
constexpr const char* kNonSettingFields[] = {
    "/conditions",
    "/config/effectiveCgroupMode",
    "/config/kubeletConfig/reservedResourcesConfig/"
    "effectiveCpuReservedMillicore",
    "/config/kubeletConfig/reservedResourcesConfig/effectiveMemoryReservedMib",
    "/etag",
    "/initialNodeCount",
    "/instanceGroupUrls",
    "/kubeletCertInfo",
    "/maintenancePolicy/exclusionUntilEndOfSupport/endTime",
    "/maintenancePolicy/exclusionUntilEndOfSupport/startTime",
    "/management/upgradeOptions",
    "/networkConfig/networkTierConfig",
    "/networkConfig/podIpv4RangeUtilization",
    "/podIpv4CidrSize",
    "/selfLink",
    "/status",
    "/statusMessage",
    "/updateInfo",
    "/version",
};

void EraseField(json& root, const char* path) {
  const json::json_pointer pointer(path);
  if (root.contains(pointer)) {
    root[pointer.parent_pointer()].erase(pointer.back());
  }
}

// Erases the entries of config.`field` for which `predicate(key, value)` holds.
template <typename Predicate>
void EraseFromConfig(json& pool, const char* field, Predicate predicate) {
  if (!GetField(pool, "config", field).is_structured()) return;
  json& container = pool["config"][field];
  for (auto it = container.begin(); it != container.end();) {
    it =
        predicate(container.is_object() ? it.key() : GetString(*it, "key"), *it)
            ? container.erase(it)
            : std::next(it);
  }
}

// GKE has rejected requests with its sandbox label or a second GPU taint.
json RemoveGkeAddedFields(json pool) {
  constexpr char kSandbox[] = "sandbox.gke.io/runtime";
  EraseFromConfig(pool, "resourceLabels", [](const std::string& key, auto&) {
    return key.starts_with("goog-gke-");
  });
  EraseFromConfig(pool, "labels", [&](const std::string& key, auto&) {
    return key == kSandbox;
  });
  EraseFromConfig(pool, "taints", [&](const std::string& key, json& taint) {
    return key == kSandbox || ((key == gke_labels::kGpuResource ||
                                key == gke_labels::kTpuResource) &&
                               GetString(taint, "value") == "present" &&
                               GetString(taint, "effect") == "NO_SCHEDULE");
  });
  return pool;
}

// A pod range that GKE created for the pool is deleted with it, and GKE never
// returns the flag createPodRange.
json RequestNewPodRange(json pool) {
  if (!GetString(pool, "networkConfig", "podRange").empty() &&
      !GetString(pool, "networkConfig", "podIpv4CidrBlock").empty()) {
    pool["networkConfig"]["createPodRange"] = true;
  }
  return pool;
}

// GKE creates the networks of an accelerator network profile and lists them in
// the pool. They may be deleted with it.
json RemoveProfileNetworks(json pool) {
  if (!GetString(pool, "networkConfig", "acceleratorNetworkProfile").empty()) {
    EraseField(pool, "/networkConfig/additionalNodeNetworkConfigs");
    EraseField(pool, "/networkConfig/additionalPodNetworkConfigs");
  }
  return pool;
}

}  // namespace

json GetPoolSettings(json pool) {
  for (const char* path : kNonSettingFields) EraseField(pool, path);
  return pool;
}

bool IsSamePool(const json& a, const json& b) {
  // A pool has no id, but a re-created pool has new instance group names.
  const json& a_groups = GetField(a, "instanceGroupUrls");
  const json& b_groups = GetField(b, "instanceGroupUrls");
  if (a_groups.empty() && b_groups.empty()) {
    return GetString(a, "version") == GetString(b, "version");
  }
  return std::find_first_of(a_groups.begin(), a_groups.end(), b_groups.begin(),
                            b_groups.end()) != a_groups.end();
}

std::vector<json> MakePoolCopies(const json& pool, const std::string& version,
                                 int nodes_per_zone) {
  json exact = GetPoolSettings(pool);
  exact["version"] = version;
  exact["initialNodeCount"] = nodes_per_zone;
  std::vector<json> copies;
  for (const json& base : {RemoveProfileNetworks(exact), exact}) {
    const json stripped = RemoveGkeAddedFields(base);
    for (const json& copy : {base, RequestNewPodRange(base), stripped,
                             RequestNewPodRange(stripped)}) {
      if (!std::ranges::contains(copies, copy)) copies.push_back(copy);
    }
  }
  return copies;
}

json MakeTrialPool(json pool, const std::string& name) {
  pool.merge_patch(
      {{"name", name},
       {"autoscaling", nullptr},
       {"config",
        {{"resourceLabels", {{kTrialLabel, GetString(pool, "name")}}}}}});
  return pool;
}

bool IsTrialOf(const json& pool, const std::string& original_name) {
  return GetField(pool, "config", "resourceLabels", kTrialLabel) ==
         original_name;
}

}  // namespace hostwave
