#ifndef HOSTWAVE_POD_H_
#define HOSTWAVE_POD_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "hostwave/labels.h"
#include "hostwave/node.h"

namespace hostwave {

// One condition on a label. `k=v` is kIn and `k!=v` is kNotIn with one value.
struct Requirement {
  // kInvalid stands for a term that Kubernetes would reject; it never matches.
  enum class Op { kIn, kNotIn, kExists, kDoesNotExist, kGt, kLt, kInvalid };

  std::string key;
  Op op = Op::kIn;
  std::vector<std::string> values;

  bool operator==(const Requirement&) const = default;
};

struct Toleration {
  enum class Op { kEqual, kExists, kGt, kLt, kInvalid };

  std::string key;  // Empty, with kExists, tolerates every key.
  Op op = Op::kEqual;
  std::string value;
  TaintEffect effect = TaintEffect::kAny;

  bool operator==(const Toleration&) const = default;
};

// A pod's constraints on a node's labels and taints.
struct Placement {
  // A term of required node affinity. An empty one matches nothing.
  struct Term {
    std::vector<Requirement> labels;
    std::vector<Requirement> fields;

    bool operator==(const Term&) const = default;
  };

  Labels node_selector;
  // At least one term must match; absent means no constraint.
  std::optional<std::vector<Term>> affinity;
  std::vector<Toleration> tolerations;

  bool operator==(const Placement&) const = default;
};

// The controlling owner of an object, in the object's namespace. `kind` is
// empty where there is none.
struct OwnerRef {
  std::string api_version;
  std::string kind;
  std::string name;
  std::string uid;

  bool operator==(const OwnerRef&) const = default;
};

// A container that ended, or the pod's own reason where `container` is empty.
struct Termination {
  std::string container;
  std::string reason;  // OOMKilled, Error, TerminationByKubelet, ...
  int32_t exit_code = 0;
  int32_t restarts = 0;
  absl::Time time = absl::InfinitePast();

  bool operator==(const Termination&) const = default;
};

enum class PodPhase { kPending, kRunning, kSucceeded, kFailed, kUnknown };

struct Pod {
  std::string ns = "default";
  std::string name;
  std::string uid;
  std::string node;  // Empty until it is scheduled.
  Labels labels;
  Labels annotations;  // The decoder keeps only those that hostwave reads.
  OwnerRef controller;
  // Pods of a namespace that share this name stop and start together. The
  // decoder sets it from spec.schedulingGroup, unless restartPolicy is
  // Always; a scheduler sets it for its own gangs. Other gangs are
  // recognised by their labels.
  std::string gang;

  // As the scheduler counts them, init containers and overhead included.
  Resources requests = {.pods = 1};
  // Shared among pods of one template. Null means no constraints or
  // tolerations.
  std::shared_ptr<const Placement> placement;
  // It has a scheduling constraint that hostwave does not model: required pod
  // affinity or anti-affinity, a hard topology spread, a host port, a
  // persistent volume, a resource claim or another extended resource. Its
  // placement is never guaranteed.
  bool constrained = false;
  // It has required pod anti-affinity, so it may keep others off its node.
  bool repels = false;
  // It requests a device by a resource claim, or a share of a GPU.
  bool claims_devices = false;
  std::vector<std::string> volume_claims;
  bool disk_empty_dir = false;
  bool mirror = false;
  absl::Duration grace_period = absl::Seconds(30);

  PodPhase phase = PodPhase::kRunning;
  bool ready = true;
  bool terminating = false;
  absl::Time created = absl::InfinitePast();
  std::vector<Termination> terminations;

  // Its restartPolicy is Never or OnFailure, so it is not a service.
  bool runs_once = false;
  // It can write to a hostPath outside the node's system directories.
  bool writes_host_path = false;

  bool finished() const {
    return phase == PodPhase::kSucceeded || phase == PodPhase::kFailed;
  }
  bool wants_accelerator() const {
    return requests.accelerators() > 0 || claims_devices;
  }
};

// Anything that owns pods: a Deployment, ReplicaSet, StatefulSet, Job, JobSet,
// LeaderWorkerSet, Kubeflow job, RayCluster, ...
struct Controller {
  std::string api_version;
  std::string kind;
  std::string ns = "default";
  std::string name;
  std::string uid;
  Labels labels;
  Labels annotations;  // The decoder keeps only those that hostwave reads.
  OwnerRef controller;
  // Desired replicas, for kinds that have a scale.
  std::optional<int32_t> replicas;
  bool suspended = false;
  // The run that suspended it.
  std::string held_by;
  // Remaining retries: failed pods of a Job, or restarts of a JobSet or of a
  // LeaderWorkerSet group.
  std::optional<int32_t> retries_left;
  int32_t retries_used = 0;
  // `retries_left` applies to each index of a Job, not to the total.
  bool retries_per_index = false;
  // Its failure policy does not count a disruption as a retry.
  bool ignores_disruption = false;
  // A job that has completed or failed.
  bool finished = false;
  // A StatefulSet whose podManagementPolicy is Parallel.
  bool parallel_pod_management = false;
  // The field manager that last wrote the suspend flag; empty if unknown.
  std::string suspend_manager;

  bool operator==(const Controller&) const = default;
};

// A PodDisruptionBudget.
struct Pdb {
  struct Amount {
    int32_t value = 0;
    bool percent = false;

    bool operator==(const Amount&) const = default;
  };
  struct Status {
    int32_t disruptions_allowed = 0;
    int32_t current_healthy = 0;
    int32_t desired_healthy = 0;
    int32_t expected_pods = 0;
    // The controller could not compute it, so it allows nothing.
    bool sync_failed = false;

    bool operator==(const Status&) const = default;
  };
  enum class UnhealthyPolicy { kIfHealthyBudget, kAlwaysAllow, kUnknown };

  std::string ns = "default";
  std::string name;
  // Absent selects no pod; empty selects every pod of the namespace.
  std::optional<std::vector<Requirement>> selector;
  std::optional<Amount> min_available;
  std::optional<Amount> max_unavailable;
  UnhealthyPolicy unhealthy_policy = UnhealthyPolicy::kIfHealthyBudget;
  // Present only where it is current: it has observed this generation.
  std::optional<Status> status;

  bool operator==(const Pdb&) const = default;
};

// A bound PersistentVolume.
struct Volume {
  std::string name;
  std::string claim_ns;
  std::string claim_name;
  bool local = false;  // Its data lives on one node.

  bool operator==(const Volume&) const = default;
};

}  // namespace hostwave

#endif  // HOSTWAVE_POD_H_
