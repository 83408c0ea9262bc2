#ifndef HOSTWAVE_NODE_H_
#define HOSTWAVE_NODE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "hostwave/labels.h"

namespace hostwave {

// A node's capacity, or a pod's requests.
struct Resources {
  int64_t cpu_millis = 0;
  int64_t memory_bytes = 0;
  int32_t gpus = 0;
  int32_t tpus = 0;
  int32_t pods = 0;  // A pod requests 1.

  int32_t accelerators() const { return gpus + tpus; }
  bool Covers(const Resources& request) const;
  Resources& operator+=(const Resources& other);
  Resources& operator-=(const Resources& other);
  bool operator==(const Resources&) const = default;
};

// kAny is for tolerations and queries; a node's taint always has an effect.
enum class TaintEffect { kAny, kNoSchedule, kPreferNoSchedule, kNoExecute };

struct Taint {
  std::string key;
  std::string value;
  TaintEffect effect = TaintEffect::kNoSchedule;

  bool operator==(const Taint&) const = default;
};

// A host maintenance that Google has announced.
struct MaintenanceEvent {
  // When Google starts it unless it is triggered earlier; InfiniteFuture() if
  // unknown.
  absl::Time start = absl::InfiniteFuture();
  // False if it is marked as fixed, so that a trigger would do nothing.
  bool can_reschedule = true;
  // It has begun. The record can outlive the outage by hours, so this alone
  // does not mean that the node is down: see Node::down().
  bool ongoing = false;
  // Compute Engine's names: PLANNED_UPDATE, FAILURE_GPU, ...
  std::vector<std::string> reasons;

  bool operator==(const MaintenanceEvent&) const = default;
};

// How many devices of one type a node offers.
struct DeviceCount {
  std::string name;  // An extended resource, or a DRA driver.
  int32_t count = 0;

  bool operator==(const DeviceCount&) const = default;
};

// The devices that a DRA driver publishes for one node.
struct ResourceSlice {
  std::string name;
  std::string node;
  std::string driver;
  // Those with no NoSchedule or NoExecute taint.
  int32_t usable_devices = 0;

  bool operator==(const ResourceSlice&) const = default;
};

enum class AcceleratorKind { kNone, kGpu, kTpu };
enum class Provisioning { kStandard, kSpot, kFlexStart };

// A node's machine type and topology. Fleet::Apply fills each field that is
// left at its default from GKE's labels, taints and resources.
struct Hardware {
  std::string pool;
  std::string zone;
  std::string machine_type;
  AcceleratorKind accelerator_kind = AcceleratorKind::kNone;
  std::string accelerator;  // "nvidia-h100-80gb", "tpu-v5p-slice"
  // Physical GPUs or TPU chips that the machine has, whether or not they are
  // allocatable, shared or partitioned now. 0 if unknown.
  int32_t accelerators = 0;
  std::string tpu_topology;
  // The pool is one TPU slice of several hosts.
  bool multi_host_tpu = false;
  // Opaque ids of the physical topology, not resource names.
  std::string block;
  std::string sub_block;
  // Nodes that share this id are one NVLink domain, or one sub-block of a
  // machine type whose maintenance is always grouped.
  std::string domain;
  Provisioning provisioning = Provisioning::kStandard;
  // The specific reservation that backs it, if any.
  std::string reservation;
  std::string reservation_project;

  bool operator==(const Hardware&) const = default;
};

struct Node {
  std::string name;
  std::string uid;
  std::string resource_version;
  std::string provider_id;  // gce://PROJECT/ZONE/INSTANCE
  Labels labels;
  Labels annotations;  // The decoder keeps only those that hostwave reads.
  std::vector<Taint> taints;
  Hardware hardware;
  Resources allocatable;
  Resources capacity;
  std::string version;  // The kubelet's, without its leading "v".
  std::string boot_id;
  absl::Time created = absl::InfinitePast();
  // When Compute Engine terminates the VM.
  absl::Time end_of_life = absl::InfiniteFuture();

  // False only where a Ready condition says so.
  bool ready = true;
  absl::Time ready_changed = absl::InfinitePast();
  bool cordoned = false;

  // The decoder reads the rest from GKE's metadata; a program that builds its
  // own nodes sets them.
  std::optional<MaintenanceEvent> maintenance;
  // The trigger label is on the node.
  bool maintenance_requested = false;
  // GKE's active-maintenance label or one of its maintenance taints is on it.
  bool maintenance_active = false;
  // The host was reported as faulty, or its event has a failure as its reason.
  bool faulty = false;
  // The run that holds it, and the run that has marked it as waiting.
  std::string held_by;
  std::string awaited_by;

  // Allocatable extended resources other than those in `allocatable`, such as
  // MIG profiles and RDMA interfaces.
  std::vector<DeviceCount> extended_resources;

  // Not Ready, or GKE has begun its maintenance.
  bool down() const { return !ready || maintenance_active; }
  // It has an event that has not begun.
  bool pending() const {
    return maintenance.has_value() && !maintenance->ongoing;
  }
  bool operator==(const Node&) const = default;
};

}  // namespace hostwave

#endif  // HOSTWAVE_NODE_H_
