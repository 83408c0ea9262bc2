#include "gke/google_objects.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "hostwave/load.h"
#include "model/hardware.h"

namespace hostwave {
namespace {

using enum GoogleService;

absl::StatusOr<GkeClusterName> ReadClusterFromVmLabels(const Fleet& nodes,
                                                       const GoogleApi& api) {
  int remaining_attempts = 3;  // A node can outlive its VM.
  for (const NodeId id : nodes.SortedByName(nodes.nodes())) {
    const ProviderId vm = ParseProviderId(nodes.node(id).provider_id);
    if (vm.instance.empty()) continue;
    const absl::StatusOr<json> instance =
        api.Read(kCompute, GetInstancePath(vm.project, vm.zone, vm.instance) +
                               "?fields=labels");
    if (!absl::IsNotFound(instance.status())) {
      HOSTWAVE_RETURN_IF_ERROR(instance.status());
      GkeClusterName name = {
          std::string(vm.project),
          GetString(*instance, "labels", "goog-k8s-cluster-location"),
          GetString(*instance, "labels", "goog-k8s-cluster-name")};
      if (!name.location.empty() && !name.name.empty()) return name;
    }
    if (--remaining_attempts == 0) break;
  }
  return absl::NotFoundError("no node's VM names its cluster");
}

// The `items` of all pages of a Compute Engine list.
absl::StatusOr<json> ListItems(const GoogleApi& api, const std::string& path,
                               const std::string& query = "") {
  json items = json::array();
  std::set<std::string> seen;
  std::string token;
  while (seen.insert(token).second) {
    HOSTWAVE_ASSIGN_OR_RETURN(
        const json page,
        api.Read(kCompute, absl::StrCat(path, "?maxResults=500", query,
                                        token.empty() ? "" : "&pageToken=",
                                        UrlEscape(token))));
    for (const json& item : GetField(page, "items")) items.push_back(item);
    token = GetString(page, "nextPageToken");
    if (token.empty()) return items;
  }
  return Invalid("the list repeats a nextPageToken");
}

template <typename Object>
absl::StatusOr<std::vector<Object>> DecodeObjectsOfType(const json& root) {
  std::vector<Object> objects;
  if (root.empty()) return objects;
  HOSTWAVE_RETURN_IF_ERROR(
      ParseChanges(Serialize(root), "Google's reply", [&](Change change) {
        if (auto* object = std::get_if<Object>(&change)) {
          objects.push_back(std::move(*object));
        }
        return absl::OkStatus();
      }));
  return objects;
}

// Replaces `cached` by `latest`, and appends the differences to `changes`.
template <typename Object>
void ReplaceObjects(const char* kind, ObjectMap<Object>& cached,
                    ObjectMap<Object> latest, std::vector<Change>& changes) {
  for (const auto& [key, object] : cached) {
    if (!latest.contains(key)) {
      changes.emplace_back(Removal{.kind = kind, .name = object.name});
    }
  }
  for (const auto& [key, object] : latest) {
    const auto old = cached.find(key);
    if (old == cached.end() || old->second != object) changes.push_back(object);
  }
  cached = std::move(latest);
}

// The cluster with its pools, and the node versions that are valid for it.
absl::StatusOr<json> ReadClusterDescription(const GkeContext& gke) {
  HOSTWAVE_ASSIGN_OR_RETURN(
      json description,
      gke.api.Read(kContainer, kGkeBeta + gke.cluster.GetPath()));
  HOSTWAVE_ASSIGN_OR_RETURN(
      const json server_config,
      gke.api.Read(kContainer, kGkeStable + gke.cluster.GetLocationPath() +
                                   "/serverConfig"));
  // A channel can offer versions that the general list lacks.
  json& versions = description["validNodeVersions"] = json::array();
  const auto add = [&](const json& candidates) {
    for (const json& version : candidates) {
      if (!std::ranges::contains(versions, version)) {
        versions.push_back(version);
      }
    }
  };
  add(GetField(server_config, "validNodeVersions"));
  for (const json& channel : GetField(server_config, "channels")) {
    if (GetField(channel, "channel") ==
        GetField(description, "releaseChannel", "channel")) {
      add(GetField(channel, "validVersions"));
    }
  }
  return description;
}

absl::StatusOr<ObjectMap<Cluster>> DecodeCluster(const GkeContext& gke,
                                                 const json& description) {
  HOSTWAVE_ASSIGN_OR_RETURN(std::vector<Cluster> decoded,
                            DecodeObjectsOfType<Cluster>(description));
  if (decoded.size() != 1) return Invalid("the reply describes no cluster");
  decoded[0].project = gke.cluster.project;  // selfLink may have the number.
  return ObjectMap<Cluster>{{gke.cluster.name, decoded[0]}};
}

absl::StatusOr<std::string> ReadUpgradeTarget(const GkeContext& gke,
                                              const std::string& pool) {
  const absl::StatusOr<json> info =
      gke.api.Read(kContainer, kGkeStable + gke.cluster.GetPoolPath(pool) +
                                   ":fetchNodePoolUpgradeInfo");
  if (absl::IsUnavailable(info.status())) return info.status();
  if (!info.ok()) return "";  // As for a pool that is being deleted.
  const std::string minor = GetString(*info, "minorTargetVersion");
  return minor.empty() ? GetString(*info, "patchTargetVersion") : minor;
}

absl::StatusOr<ObjectMap<NodePool>> ReadPools(
    const GkeContext& gke, const json& description,
    std::map<std::string, std::string>& targets) {
  HOSTWAVE_ASSIGN_OR_RETURN(std::vector<NodePool> decoded,
                            DecodeObjectsOfType<NodePool>(description));
  ObjectMap<NodePool> pools;
  for (NodePool& pool : decoded) pools.emplace(pool.name, pool);
  for (const json& pool_json : GetField(description, "nodePools")) {
    const auto pool = pools.find(GetString(pool_json, "name"));
    if (pool == pools.end()) continue;
    const std::string key =
        Serialize(json::array({GetField(pool_json, "version"),
                               GetField(pool_json, "management", "autoUpgrade"),
                               GetField(pool_json, "maintenancePolicy")}));
    if (!targets.contains(key)) {
      HOSTWAVE_ASSIGN_OR_RETURN(targets[key],
                                ReadUpgradeTarget(gke, pool->first));
    }
    pool->second.upgrade_target = targets[key];
  }
  return pools;
}

absl::StatusOr<ObjectMap<Instance>> ReadInstances(const GkeContext& gke) {
  std::set<std::string> zones;
  for (const NodeId id : gke.nodes.nodes().ids()) {
    const ProviderId vm = ParseProviderId(gke.nodes.node(id).provider_id);
    if (!vm.zone.empty()) zones.insert(GetZonePath(vm.project, vm.zone));
  }
  // `fields` excludes each VM's metadata, which contains secrets.
  const std::string query = absl::StrCat(
      "&filter=",
      UrlEscape("labels.goog-k8s-cluster-name=" + Serialize(gke.cluster.name)),
      "&fields=",
      UrlEscape("nextPageToken,items(kind,name,lastStartTimestamp,"
                "resourceStatus/upcomingMaintenance)"));
  ObjectMap<Instance> instances;
  for (const std::string& zone : zones) {
    HOSTWAVE_ASSIGN_OR_RETURN(const json items,
                              ListItems(gke.api, zone + "/instances", query));
    HOSTWAVE_ASSIGN_OR_RETURN(const std::vector<Instance> vms,
                              DecodeObjectsOfType<Instance>(items));
    for (const Instance& vm : vms) {
      if (gke.nodes.FindNode(vm.name).has_value()) instances[vm.name] = vm;
    }
  }
  return instances;
}

absl::Status AppendSubBlocks(const GoogleApi& api, const std::string& path,
                             json& objects) {
  HOSTWAVE_ASSIGN_OR_RETURN(const json blocks,
                            ListItems(api, path + "/reservationBlocks"));
  for (const json& block : blocks) {
    HOSTWAVE_ASSIGN_OR_RETURN(
        const json sub_blocks,
        ListItems(api, GetSubBlocksPath(path, GetString(block, "name"))));
    objects.insert(objects.end(), sub_blocks.begin(), sub_blocks.end());
  }
  return absl::OkStatus();
}

absl::StatusOr<ObjectMap<Reservation>> ReadReservations(
    const GkeContext& gke, const ObjectMap<NodePool>& pools) {
  std::set<std::string> paths;
  const auto add = [&](const auto& consumer, const std::string& zone) {
    if (consumer.reservation.empty() || zone.empty()) return;
    paths.insert(GetReservationPath(consumer.reservation_project.empty()
                                        ? gke.cluster.project
                                        : consumer.reservation_project,
                                    zone, consumer.reservation));
  };
  for (const auto& [name, pool] : pools) {
    for (const std::string& zone : pool.zones) add(pool, zone);
  }
  for (const NodeId id : gke.nodes.nodes().ids()) {
    add(gke.nodes.node(id).hardware, gke.nodes.node(id).hardware.zone);
  }
  ObjectMap<Reservation> reservations;
  for (const std::string& path : paths) {
    const absl::StatusOr<json> reply = gke.api.Read(kCompute, path);
    if (absl::IsNotFound(reply.status())) continue;  // Not in that zone.
    HOSTWAVE_RETURN_IF_ERROR(reply.status());
    json parts = json::array({*reply});
    if (GetInt(*reply, "resourceStatus", "reservationBlockCount") > 0 ||
        GetString(*reply, "deploymentType") == "DENSE") {
      HOSTWAVE_RETURN_IF_ERROR(AppendSubBlocks(gke.api, path, parts));
    }
    HOSTWAVE_ASSIGN_OR_RETURN(const std::vector<Reservation> decoded,
                              DecodeObjectsOfType<Reservation>(parts));
    if (!decoded.empty()) reservations[path] = decoded.back();
  }
  return reservations;
}

}  // namespace

absl::StatusOr<GkeClusterName> IdentifyCluster(GkeClusterName name,
                                               const Fleet& nodes,
                                               const GoogleApi& api) {
  const absl::StatusOr<GkeClusterName> found =
      ReadClusterFromVmLabels(nodes, api);
  if (!found.ok()) {
    const bool is_complete =
        !name.project.empty() && !name.location.empty() && !name.name.empty();
    const bool is_transient = absl::IsUnavailable(found.status()) ||
                              absl::IsUnauthenticated(found.status());
    if (is_complete && !is_transient) return name;
    return found.status();
  }
  // `name` may have the project's number, where `found` has its id.
  if (name.project.empty() ||
      std::ranges::all_of(name.project, absl::ascii_isdigit)) {
    name.project = found->project;
  }
  if (name.location.empty()) name.location = found->location;
  if (name.name.empty()) name.name = found->name;
  if (name.GetPath() != found->GetPath()) {
    return Invalid("the context or the plan names ", name.GetPath(),
                   ", but the nodes belong to ", found->GetPath());
  }
  return name;
}

absl::Status GoogleObjects::Refresh(const GkeContext& gke,
                                    std::vector<Change>& changes) {
  std::vector<std::string> failures;
  const auto check = [&](const char* subject, const absl::Status& status) {
    if (!status.ok())
      failures.push_back(absl::StrCat(subject, " (", status.message(), ")"));
    return status.ok();
  };
  const auto update = [&](const char* subject, const char* kind, auto& cached,
                          auto latest) {
    if (check(subject, latest.status()))
      ReplaceObjects(kind, cached, *std::move(latest), changes);
  };
  const absl::StatusOr<json> cluster = ReadClusterDescription(gke);
  if (check("the cluster and its pools", cluster.status())) {
    update("the cluster", "Cluster", clusters_, DecodeCluster(gke, *cluster));
    update("the pools", "NodePool", pools_,
           ReadPools(gke, *cluster, upgrade_targets_));
  }
  update("the VMs", "Instance", instances_, ReadInstances(gke));
  update("the reservations", "Reservation", reservations_,
         ReadReservations(gke, pools_));
  if (failures.empty()) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("could not read from Google ",
                                             absl::StrJoin(failures, ", ")));
}

void GoogleObjects::AppendAll(std::vector<Change>& changes) const {
  const auto append = [&](const auto& objects) {
    for (const auto& [key, object] : objects) changes.push_back(object);
  };
  append(clusters_);
  append(pools_);
  append(instances_);
  append(reservations_);
}

}  // namespace hostwave
