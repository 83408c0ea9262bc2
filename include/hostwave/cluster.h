#ifndef HOSTWAVE_CLUSTER_H_
#define HOSTWAVE_CLUSTER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "hostwave/node.h"

namespace hostwave {

// GKE's description of a cluster.
struct Cluster {
  // An interval in which GKE makes no automatic upgrade. It restricts neither
  // host maintenance nor a manual upgrade.
  struct Exclusion {
    std::string name;
    std::string scope;
    absl::Time start;
    absl::Time end;

    bool operator==(const Exclusion&) const = default;
  };

  std::string name;
  std::string project;
  std::string location;
  std::string master_version;
  std::string emulated_version;
  bool autopilot = false;
  // Node versions that GKE offers; empty if unknown.
  std::vector<std::string> valid_node_versions;
  // The maintenance window as display text; empty means any time.
  std::string maintenance_window;
  std::vector<Exclusion> exclusions;

  bool operator==(const Cluster&) const = default;
};

// GKE's description of a node pool.
struct NodePool {
  std::string cluster;  // Empty if the description omits it.
  std::string name;
  std::string version;
  std::string upgrade_target;  // The version that GKE recommends.
  std::string machine_type;
  std::string tpu_topology;
  std::vector<std::string> zones;
  bool accelerators = false;
  Provisioning provisioning = Provisioning::kStandard;
  // The specific reservation that backs it, if any. Overrides node labels.
  std::string reservation;
  std::string reservation_project;
  std::string upgrade_strategy;  // SURGE, BLUE_GREEN, SHORT_LIVED
  int32_t max_surge = 0;
  int32_t max_unavailable = 0;
  bool autoscaling = false;
  // GKE may upgrade it automatically.
  bool auto_upgrade = false;
  bool opportunistic_maintenance = false;
  // Its status is ERROR.
  bool has_error = false;
  // GKE upgrades it on request, and refuses any other change and its deletion.
  bool autopilot_managed = false;

  bool operator==(const NodePool&) const = default;
};

// A Compute Engine reservation.
struct Reservation {
  struct SubBlock {
    std::string block_name;
    std::string name;
    std::string id;  // Equals Hardware::sub_block of its nodes.
    int32_t hosts = 0;
    int32_t hosts_in_use = 0;
    std::optional<MaintenanceEvent> maintenance;

    bool operator==(const SubBlock&) const = default;
  };

  std::string name;
  std::string project;
  std::string zone;
  // Its hosts are maintained a sub-block at a time.
  bool grouped = false;
  // Google does not replace a faulty host.
  bool all_capacity = false;
  int32_t hosts = 0;
  int32_t hosts_in_use = 0;
  int32_t unused_hosts_pending = 0;
  absl::Time end = absl::InfiniteFuture();
  std::vector<SubBlock> sub_blocks;

  bool operator==(const Reservation&) const = default;
};

// The Compute Engine VM of the node of the same name. Its `maintenance`, if
// set, overrides the node's.
struct Instance {
  std::string name;
  std::optional<MaintenanceEvent> maintenance;
  absl::Time last_start = absl::InfinitePast();

  bool operator==(const Instance&) const = default;
};

// A Kubernetes Event.
struct Event {
  std::string ns;
  std::string name;
  std::string object_kind;
  std::string object_ns;
  std::string object_name;
  std::string reason;
  std::string message;
  absl::Time first = absl::InfinitePast();
  absl::Time last = absl::InfinitePast();

  bool operator==(const Event&) const = default;
};

// Cluster-wide metadata. Fleet::Apply sets only the fields that are present.
struct ClusterFacts {
  // The UID of the namespace kube-system, which identifies the cluster.
  std::optional<std::string> uid;
  // The setting in the ConfigMap kube-system/gke-disruption-handling.
  std::optional<bool> graceful_termination;
  // When the snapshot was taken.
  std::optional<absl::Time> captured;

  bool operator==(const ClusterFacts&) const = default;
};

}  // namespace hostwave

#endif  // HOSTWAVE_CLUSTER_H_
