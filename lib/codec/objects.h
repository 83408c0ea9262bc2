#ifndef HOSTWAVE_LIB_CODEC_OBJECTS_H_
#define HOSTWAVE_LIB_CODEC_OBJECTS_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "codec/json.h"
#include "hostwave/fleet.h"

// One reader for each kind of object. Each records its errors in the parser.
namespace hostwave {

inline constexpr char kRequiredAffinity[] =
    "requiredDuringSchedulingIgnoredDuringExecution";

// Parts that several kinds have (read_parts.cc).
Labels ReadLabels(const Json& map);
// Keeps only the annotations that hostwave reads; all, if from a snapshot.
Labels ReadAnnotations(const Json& object);
OwnerRef ReadOwner(const Json& metadata);
std::string ReadNamespace(const Json& metadata);
// The entry of `status.conditions` of this type.
Json FindCondition(const Json& status, absl::string_view type);
std::vector<Requirement> ReadRequirements(const Json& expressions);
// Sets the field named by `quantity.key()`. Returns false if there is none.
bool ReadResource(const Json& quantity, Resources& resources);
Resources ReadResources(const Json& map);
// The nonzero extended resources that have no field in Resources.
std::vector<DeviceCount> ReadExtendedResources(const Json& map);

// read_node.cc
Node ReadNode(const Json& object);
ResourceSlice ReadResourceSlice(const Json& object);
// Sets the fields from `maintenance` on, and `end_of_life`, from the labels,
// annotations and taints.
absl::Status ReadNodeState(Node& node);

// Reads pods, sharing equal labels and placements among them (read_pod.cc).
class PodReader {
 public:
  Pod Read(const Json& object);

 private:
  std::string cache_key_;  // A member so that its buffer is reused.
  absl::flat_hash_map<std::string, Labels> labels_;
  absl::flat_hash_map<std::string, std::shared_ptr<const Placement>>
      placements_;
};

// read_workloads.cc
bool IsControllerKind(absl::string_view kind);
Controller ReadController(const Json& object, absl::string_view api_version,
                          absl::string_view kind);
Pdb ReadPdb(const Json& object, absl::string_view api_version);
// A Removal if the volume is not bound.
Change ReadVolume(const Json& object);
Event ReadEvent(const Json& object);
ClusterFacts ReadDisruptionConfig(const Json& config_map);

// read_google.cc
// Reads an upcomingMaintenance of Compute Engine or of a node's annotation.
std::optional<MaintenanceEvent> ReadMaintenanceEvent(const Json& event);
Cluster ReadCluster(const Json& object);
NodePool ReadNodePool(const Json& object);
Instance ReadInstance(const Json& object);
Reservation ReadReservation(const Json& object);
// Returns a partial reservation that holds only this sub-block.
Reservation ReadSubBlock(const Json& object);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_CODEC_OBJECTS_H_
