#ifndef HOSTWAVE_LIB_CODEC_FIELDS_H_
#define HOSTWAVE_LIB_CODEC_FIELDS_H_

#include <optional>
#include <string>
#include <tuple>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/enum_names.h"
#include "codec/json.h"
#include "hostwave/fleet.h"

// The JSON keys of plain structs, shared by the decoder and the snapshot
// writer. An omitted key means the field's default.
namespace hostwave {

inline constexpr int kSnapshotFormat = 1;
// The key for snapshot fields that Kubernetes lacks, and the API version for
// snapshot objects that have no Kubernetes kind.
inline constexpr char kExtensionKey[] = "hostwave";
inline constexpr char kExtensionApiVersion[] = "hostwave/v1";

template <typename Struct, typename Value>
struct Field {
  const char* key;
  Value Struct::* member;
};

template <typename Struct>
inline constexpr std::tuple<> kFields;

// clang-format off
template <> inline constexpr std::tuple kFields<Taint>{
    Field{"key", &Taint::key},
    Field{"value", &Taint::value},
    Field{"effect", &Taint::effect}};

template <> inline constexpr std::tuple kFields<OwnerRef>{
    Field{"apiVersion", &OwnerRef::api_version},
    Field{"kind", &OwnerRef::kind},
    Field{"name", &OwnerRef::name},
    Field{"uid", &OwnerRef::uid}};

template <> inline constexpr std::tuple kFields<MaintenanceEvent>{
    Field{"start", &MaintenanceEvent::start},
    Field{"canReschedule", &MaintenanceEvent::can_reschedule},
    Field{"ongoing", &MaintenanceEvent::ongoing},
    Field{"reasons", &MaintenanceEvent::reasons}};

template <> inline constexpr std::tuple kFields<Hardware>{
    Field{"pool", &Hardware::pool},
    Field{"zone", &Hardware::zone},
    Field{"machineType", &Hardware::machine_type},
    Field{"acceleratorKind", &Hardware::accelerator_kind},
    Field{"accelerator", &Hardware::accelerator},
    Field{"accelerators", &Hardware::accelerators},
    Field{"tpuTopology", &Hardware::tpu_topology},
    Field{"multiHostTpu", &Hardware::multi_host_tpu},
    Field{"block", &Hardware::block},
    Field{"subBlock", &Hardware::sub_block},
    Field{"domain", &Hardware::domain},
    Field{"provisioning", &Hardware::provisioning},
    Field{"reservation", &Hardware::reservation},
    Field{"reservationProject", &Hardware::reservation_project}};

// For Node, Pod and Controller: only the fields that the decoder derives.
template <> inline constexpr std::tuple kFields<Node>{
    Field{"maintenance", &Node::maintenance},
    Field{"maintenanceRequested", &Node::maintenance_requested},
    Field{"maintenanceActive", &Node::maintenance_active},
    Field{"faulty", &Node::faulty},
    Field{"endOfLife", &Node::end_of_life},
    Field{"heldBy", &Node::held_by},
    Field{"awaitedBy", &Node::awaited_by}};

template <> inline constexpr std::tuple kFields<Pod>{
    Field{"constrained", &Pod::constrained},
    Field{"repels", &Pod::repels},
    Field{"claimsDevices", &Pod::claims_devices},
    Field{"volumeClaims", &Pod::volume_claims},
    Field{"diskEmptyDir", &Pod::disk_empty_dir},
    Field{"writesHostPath", &Pod::writes_host_path},
    Field{"runsOnce", &Pod::runs_once},
    Field{"mirror", &Pod::mirror},
    Field{"terminations", &Pod::terminations}};

template <> inline constexpr std::tuple kFields<Controller>{
    Field{"suspended", &Controller::suspended},
    Field{"heldBy", &Controller::held_by},
    Field{"retriesLeft", &Controller::retries_left},
    Field{"retriesUsed", &Controller::retries_used},
    Field{"retriesPerIndex", &Controller::retries_per_index},
    Field{"ignoresDisruption", &Controller::ignores_disruption},
    Field{"finished", &Controller::finished},
    Field{"parallelPodManagement", &Controller::parallel_pod_management},
    Field{"suspendManager", &Controller::suspend_manager}};

template <> inline constexpr std::tuple kFields<ResourceSlice>{
    Field{"name", &ResourceSlice::name},
    Field{"node", &ResourceSlice::node},
    Field{"driver", &ResourceSlice::driver},
    Field{"usableDevices", &ResourceSlice::usable_devices}};

template <> inline constexpr std::tuple kFields<Termination>{
    Field{"container", &Termination::container},
    Field{"reason", &Termination::reason},
    Field{"exitCode", &Termination::exit_code},
    Field{"restarts", &Termination::restarts},
    Field{"time", &Termination::time}};

template <> inline constexpr std::tuple kFields<Pdb::Status>{
    Field{"disruptionsAllowed", &Pdb::Status::disruptions_allowed},
    Field{"currentHealthy", &Pdb::Status::current_healthy},
    Field{"desiredHealthy", &Pdb::Status::desired_healthy},
    Field{"expectedPods", &Pdb::Status::expected_pods}};

template <> inline constexpr std::tuple kFields<Volume>{
    Field{"name", &Volume::name},
    Field{"claimNamespace", &Volume::claim_ns},
    Field{"claimName", &Volume::claim_name},
    Field{"local", &Volume::local}};

template <> inline constexpr std::tuple kFields<Event>{
    Field{"namespace", &Event::ns},
    Field{"name", &Event::name},
    Field{"objectKind", &Event::object_kind},
    Field{"objectNamespace", &Event::object_ns},
    Field{"objectName", &Event::object_name},
    Field{"reason", &Event::reason},
    Field{"message", &Event::message},
    Field{"first", &Event::first},
    Field{"last", &Event::last}};

template <> inline constexpr std::tuple kFields<Cluster::Exclusion>{
    Field{"name", &Cluster::Exclusion::name},
    Field{"scope", &Cluster::Exclusion::scope},
    Field{"start", &Cluster::Exclusion::start},
    Field{"end", &Cluster::Exclusion::end}};

template <> inline constexpr std::tuple kFields<Cluster>{
    Field{"name", &Cluster::name},
    Field{"project", &Cluster::project},
    Field{"location", &Cluster::location},
    Field{"masterVersion", &Cluster::master_version},
    Field{"emulatedVersion", &Cluster::emulated_version},
    Field{"autopilot", &Cluster::autopilot},
    Field{"validNodeVersions", &Cluster::valid_node_versions},
    Field{"maintenanceWindow", &Cluster::maintenance_window},
    Field{"exclusions", &Cluster::exclusions}};

template <> inline constexpr std::tuple kFields<NodePool>{
    Field{"cluster", &NodePool::cluster},
    Field{"name", &NodePool::name},
    Field{"version", &NodePool::version},
    Field{"upgradeTarget", &NodePool::upgrade_target},
    Field{"machineType", &NodePool::machine_type},
    Field{"tpuTopology", &NodePool::tpu_topology},
    Field{"zones", &NodePool::zones},
    Field{"accelerators", &NodePool::accelerators},
    Field{"provisioning", &NodePool::provisioning},
    Field{"reservation", &NodePool::reservation},
    Field{"reservationProject", &NodePool::reservation_project},
    Field{"upgradeStrategy", &NodePool::upgrade_strategy},
    Field{"maxSurge", &NodePool::max_surge},
    Field{"maxUnavailable", &NodePool::max_unavailable},
    Field{"autoscaling", &NodePool::autoscaling},
    Field{"autoUpgrade", &NodePool::auto_upgrade},
    Field{"opportunisticMaintenance", &NodePool::opportunistic_maintenance},
    Field{"hasError", &NodePool::has_error},
    Field{"autopilotManaged", &NodePool::autopilot_managed}};

template <> inline constexpr std::tuple kFields<Reservation::SubBlock>{
    Field{"blockName", &Reservation::SubBlock::block_name},
    Field{"name", &Reservation::SubBlock::name},
    Field{"id", &Reservation::SubBlock::id},
    Field{"hosts", &Reservation::SubBlock::hosts},
    Field{"hostsInUse", &Reservation::SubBlock::hosts_in_use},
    Field{"maintenance", &Reservation::SubBlock::maintenance}};

template <> inline constexpr std::tuple kFields<Reservation>{
    Field{"name", &Reservation::name},
    Field{"project", &Reservation::project},
    Field{"zone", &Reservation::zone},
    Field{"grouped", &Reservation::grouped},
    Field{"allCapacity", &Reservation::all_capacity},
    Field{"hosts", &Reservation::hosts},
    Field{"hostsInUse", &Reservation::hosts_in_use},
    Field{"unusedHostsPending", &Reservation::unused_hosts_pending},
    Field{"end", &Reservation::end},
    Field{"subBlocks", &Reservation::sub_blocks}};

template <> inline constexpr std::tuple kFields<Instance>{
    Field{"name", &Instance::name},
    Field{"maintenance", &Instance::maintenance},
    Field{"lastStart", &Instance::last_start}};

template <> inline constexpr std::tuple kFields<ClusterFacts>{
    Field{"uid", &ClusterFacts::uid},
    Field{"gracefulTermination", &ClusterFacts::graceful_termination},
    Field{"captured", &ClusterFacts::captured}};

template <> inline constexpr std::tuple kFields<Removal>{
    Field{"objectKind", &Removal::kind},
    Field{"namespace", &Removal::ns},
    Field{"name", &Removal::name}};

// The kinds of kExtensionApiVersion.
template <typename Struct> inline constexpr absl::string_view kExtensionKind;
template <> inline constexpr absl::string_view kExtensionKind<Volume> = "Volume";
template <> inline constexpr absl::string_view kExtensionKind<Event> = "Event";
template <> inline constexpr absl::string_view kExtensionKind<Cluster> = "Cluster";
template <> inline constexpr absl::string_view kExtensionKind<NodePool> = "NodePool";
template <> inline constexpr absl::string_view kExtensionKind<Reservation> = "Reservation";
template <> inline constexpr absl::string_view kExtensionKind<Instance> = "Instance";
template <> inline constexpr absl::string_view kExtensionKind<ResourceSlice> = "ResourceSlice";
template <> inline constexpr absl::string_view kExtensionKind<ClusterFacts> = "ClusterFacts";
template <> inline constexpr absl::string_view kExtensionKind<Removal> = "Removal";
// clang-format on

template <typename Struct, typename Visitor>
void ForEachField(Visitor visit) {
  std::apply([&](auto... fields) { (visit(fields.key, fields.member), ...); },
             kFields<Struct>);
}

// Sets `value` from `json`, unless that is absent.
template <typename T>
void Read(const Json& json, T& value) {
  if (!json) return;
  if constexpr (std::is_same_v<T, std::string>) {
    value = json.GetString();
  } else if constexpr (std::is_same_v<T, bool>) {
    value = json.GetBool();
  } else if constexpr (std::is_same_v<T, int32_t>) {
    value = json.GetInt();
  } else if constexpr (std::is_same_v<T, absl::Time>) {
    value = json.GetTime(value);
  } else if constexpr (std::is_enum_v<T>) {
    const std::optional<T> parsed = ParseEnumName<T>(json.GetText());
    if (!parsed) {
      json.SetTypeError(absl::StrCat(
          "one of \"", absl::StrJoin(kEnumNames<T>, "\", \""), "\""));
    }
    value = parsed.value_or(value);
  } else if constexpr (requires { value.has_value(); }) {
    Read(json, value.emplace());
  } else if constexpr (requires { value.emplace_back(); }) {
    for (const Json& item : json.GetItems()) Read(item, value.emplace_back());
  } else {
    ForEachField<T>(
        [&](const char* key, auto member) { Read(json[key], value.*member); });
  }
}

template <typename T>
T Read(const Json& json) {
  T value{};
  Read(json, value);
  return value;
}

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_CODEC_FIELDS_H_
