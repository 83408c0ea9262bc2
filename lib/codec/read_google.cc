#include <algorithm>

#include "absl/strings/str_split.h"
#include "codec/fields.h"
#include "codec/objects.h"
#include "model/hardware.h"

namespace hostwave {
namespace {

// Returns the segment after `collection` in a resource path or link.
std::string FindPathSegment(absl::string_view path,
                            absl::string_view collection) {
  const std::vector<absl::string_view> parts = absl::StrSplit(path, '/');
  for (size_t i = 0; i + 1 < parts.size(); ++i) {
    // Skip the project id, which may be a collection name such as "clusters".
    if (parts[i] == collection) return std::string(parts[i + 1]);
    if (parts[i] == "projects") ++i;
  }
  return "";
}

std::string DescribeWindow(const Json& window) {
  if (const Json daily = window["dailyMaintenanceWindow"]) {
    return absl::StrCat("daily from ", daily["startTime"].GetText(), " UTC");
  }
  if (const Json recurring = window["recurringWindow"]) {
    return absl::StrCat(recurring["recurrence"].GetText(), ", first from ",
                        recurring["window"]["startTime"].GetText(), " to ",
                        recurring["window"]["endTime"].GetText());
  }
  if (const Json recurring = window["recurringMaintenanceWindow"]) {
    const Json start = recurring["windowStartTime"];
    return absl::StrCat(recurring["recurrence"].GetText(), ", from ",
                        absl::Dec(start["hours"].GetInt(), absl::kZeroPad2),
                        ":",
                        absl::Dec(start["minutes"].GetInt(), absl::kZeroPad2),
                        " UTC for ", recurring["windowDuration"].GetText());
  }
  return "";
}

Provisioning ReadProvisioning(const Json& pool) {
  const Json config = pool["config"];
  if (config["spot"].GetBool() || config["preemptible"].GetBool())
    return Provisioning::kSpot;
  if (config["flexStart"].GetBool() ||
      pool["queuedProvisioning"]["enabled"].GetBool()) {
    return Provisioning::kFlexStart;
  }
  return Provisioning::kStandard;
}

// A value is [projects/PROJECT/[zones/ZONE/]reservations/]NAME, perhaps
// followed by a block and a sub-block.
void ReadReservationAffinity(const Json& affinity, NodePool& pool) {
  const Json::List values = affinity["values"].GetItems();
  if (affinity["consumeReservationType"].GetText() != "SPECIFIC_RESERVATION" ||
      values.empty()) {
    return;
  }
  const absl::string_view path = values[0].GetText();
  pool.reservation_project = FindPathSegment(path, "projects");
  pool.reservation = FindPathSegment(path, "reservations");
  if (pool.reservation.empty())
    pool.reservation = std::string(path.substr(0, path.find('/')));
}

// Returns a reservation with the name, project and zone in `object`'s selfLink.
Reservation ReadReservationId(const Json& object) {
  const absl::string_view link = object["selfLink"].GetText();
  const absl::string_view zone = object["zone"].GetText();
  return {.name = FindPathSegment(link, "reservations"),
          .project = FindPathSegment(link, "projects"),
          .zone = zone.empty() ? FindPathSegment(link, "zones")
                               : std::string(zone.substr(zone.rfind('/') + 1))};
}

}  // namespace

std::optional<MaintenanceEvent> ReadMaintenanceEvent(const Json& event) {
  const auto get_either = [&](const char* camel, const char* snake) {
    return event[camel].Or(event[snake]);
  };
  const Json status = get_either("maintenanceStatus", "maintenance_status");
  const Json start =
      get_either("windowStartTime", "window_start_time")
          .Or(get_either("startTimeWindow", "start_time_window")["earliest"]);
  if (!status && !start) return std::nullopt;
  return MaintenanceEvent{
      .start = start.GetTime(absl::InfiniteFuture()),
      .can_reschedule =
          get_either("canReschedule", "can_reschedule").GetBool(true),
      .ongoing = status.GetText() == "ONGOING",
      .reasons = Read<std::vector<std::string>>(
          get_either("maintenanceReasons", "maintenance_reasons")
              .Or(event["maintenance_reason"]))};
}

Cluster ReadCluster(const Json& object) {
  const Json window = object["maintenancePolicy"]["window"];
  Cluster cluster{
      .name = object["name"].GetString(),
      .project = FindPathSegment(object["selfLink"].GetText(), "projects"),
      .location = object["location"].Or(object["zone"]).GetString(),
      .master_version = object["currentMasterVersion"].GetString(),
      .emulated_version = object["currentEmulatedVersion"].GetString(),
      .autopilot = object["autopilot"]["enabled"].GetBool(),
      .valid_node_versions =
          Read<std::vector<std::string>>(object["validNodeVersions"]),
      .maintenance_window = DescribeWindow(window)};
  for (const Json& exclusion : window["maintenanceExclusions"].GetMembers()) {
    cluster.exclusions.push_back(
        {.name = std::string(exclusion.key()),
         .scope = std::string(exclusion["maintenanceExclusionOptions"]["scope"]
                                  .GetText("NO_UPGRADES")),
         .start = exclusion["startTime"].GetTime(),
         .end = exclusion["endTime"].GetTime(absl::InfiniteFuture())});
  }
  std::ranges::sort(cluster.exclusions, {}, &Cluster::Exclusion::name);
  return cluster;
}

NodePool ReadNodePool(const Json& object) {
  const Json config = object["config"];
  const Json upgrade = object["upgradeSettings"];
  NodePool pool{
      .cluster = FindPathSegment(object["selfLink"].GetText(), "clusters"),
      .name = object["name"].GetString(),
      .version = object["version"].GetString(),
      .machine_type = config["machineType"].GetString(),
      .tpu_topology = object["placementPolicy"]["tpuTopology"].GetString(),
      .zones = Read<std::vector<std::string>>(object["locations"]),
      .provisioning = ReadProvisioning(object),
      .upgrade_strategy = upgrade["strategy"].GetString(),
      .max_surge = upgrade["maxSurge"].GetInt(),
      .max_unavailable = upgrade["maxUnavailable"].GetInt(),
      .autoscaling = object["autoscaling"]["enabled"].GetBool(),
      .auto_upgrade =
          object["management"]["autoUpgrade"].GetBool() &&
          !object["maintenancePolicy"]["exclusionUntilEndOfSupport"]["enabled"]
               .GetBool(),
      .opportunistic_maintenance = static_cast<bool>(
          config["hostMaintenancePolicy"]["opportunisticMaintenanceStrategy"]),
      .has_error = object["status"].GetText() == "ERROR",
      .autopilot_managed = object["autopilotConfig"]["enabled"].GetBool()};
  pool.accelerators = !config["accelerators"].GetItems().empty() ||
                      !pool.tpu_topology.empty() ||
                      CountAccelerators(pool.machine_type) > 0;
  ReadReservationAffinity(config["reservationAffinity"], pool);
  return pool;
}

Instance ReadInstance(const Json& object) {
  return {.name = object["name"].GetString(),
          .maintenance = ReadMaintenanceEvent(
              object["resourceStatus"]["upcomingMaintenance"].Or(
                  object["upcomingMaintenance"])),
          .last_start = object["lastStartTimestamp"].GetTime()};
}

Reservation ReadReservation(const Json& object) {
  const Json maintenance = object["resourceStatus"]["reservationMaintenance"];
  Reservation reservation = ReadReservationId(object);
  reservation.name = object["name"].GetString();
  reservation.grouped =
      object["schedulingType"].Or(maintenance["schedulingType"]).GetText() ==
      "GROUPED";
  reservation.all_capacity =
      object["advancedDeploymentControl"]["reservationOperationalMode"]
          .GetText() == "ALL_CAPACITY";
  reservation.hosts = object["specificReservation"]["count"].GetInt();
  reservation.hosts_in_use =
      object["specificReservation"]["inUseCount"].GetInt();
  const int32_t pending =
      std::max(0, maintenance["maintenancePendingCount"].GetInt());
  reservation.unused_hosts_pending =
      pending -
      std::clamp(maintenance["instanceMaintenancePendingCount"].GetInt(), 0,
                 pending);
  reservation.end = object["deleteAtTime"].GetTime(absl::InfiniteFuture());
  return reservation;
}

Reservation ReadSubBlock(const Json& object) {
  const Json maintenance = object["reservationSubBlockMaintenance"];
  Reservation reservation = ReadReservationId(object);
  if (reservation.name.empty())
    object.SetError("it has no selfLink that names its reservation");
  reservation.grouped = maintenance["schedulingType"].GetText() == "GROUPED";
  reservation.sub_blocks = {
      {.block_name =
           FindPathSegment(object["selfLink"].GetText(), "reservationBlocks"),
       .name = object["name"].GetString(),
       .id = object["physicalTopology"]["subBlock"].GetString(),
       .hosts = object["count"].GetInt(),
       .hosts_in_use = object["inUseCount"].GetInt(),
       .maintenance =
           ReadMaintenanceEvent(maintenance["upcomingGroupMaintenance"])}};
  return reservation;
}

}  // namespace hostwave
