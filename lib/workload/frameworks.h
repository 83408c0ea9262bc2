#ifndef HOSTWAVE_LIB_WORKLOAD_FRAMEWORKS_H_
#define HOSTWAVE_LIB_WORKLOAD_FRAMEWORKS_H_

#include <array>
#include <string>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "hostwave/pod.h"

// Framework-specific tables. role.cc classifies a pod by its behavior, and
// these entries refine the result.

namespace hostwave {

enum class OwnerBehavior {
  kUnknown,         // The pod's restartPolicy decides.
  kReplacesPods,    // A service whose pods are replaced one by one.
  kReplacesGroups,  // A service with one scheduler pod group for each replica.
  kSuspendableJob,
  kRunsOnce,
};

struct KnownOwner {
  absl::string_view group;  // The apiVersion up to any "/".
  absl::string_view kind;
  OwnerBehavior behavior = OwnerBehavior::kUnknown;
  // Why its pods must not be evicted, where restartPolicy is not the reason.
  absl::string_view fragility;
};

// An entry with kUnknown if the API group and kind are not in the table.
KnownOwner FindKnownOwner(const OwnerRef& owner);

// How to detect one kind of pod group. Each key is looked up in the pod's
// annotations first and then in its labels.
struct KnownGroup {
  absl::string_view display_name;
  // The pods share the values of these keys; unused entries are empty.
  std::array<absl::string_view, 3> keys;
  absl::string_view size_key;
  // The owner that keys[0] names, which need not be in the input.
  absl::string_view owner_api_version;
  absl::string_view owner_kind;
  // A unit of quota or scheduling, which a service's pods can share without
  // depending on each other.
  bool is_scheduler_group = false;
  // Why a job's pods in such a group must not be evicted.
  absl::string_view job_fragility;
  // With any of these keys, evicting one of a service's pods can stop them all.
  std::array<absl::string_view, 4> coupling_keys;
  absl::string_view coupling_fragility;
};

// In order of precedence: a framework comes before the schedulers that it uses.
absl::Span<const KnownGroup> GetKnownGroups();

// The label whose value identifies the pod's application; empty if it has none.
absl::string_view FindApplicationLabel(const Pod& pod);

// The pod's function in its application, such as "decode"; empty if unlabelled.
absl::string_view FindComponent(const Pod& pod);

// The pod's part in a KServe predictor, whose head and workers are separate
// Deployments if it spans nodes. Both fields are empty for any other pod.
struct PredictorPart {
  absl::string_view service;
  absl::string_view part;
};
PredictorPart FindPredictorPart(const Pod& pod);

// The AppWrapper that the pod's labels name; `kind` is empty if there is none.
OwnerRef FindAppWrapper(const Pod& pod);

// Why evicting the pod would lose its framework's state; empty if it would not.
absl::string_view FindFrameworkFragility(const Pod& pod);

// KAI's placeholder for a shared GPU, which it deletes with the last sharer.
bool IsGpuReservation(const Pod& pod);

// Pods of one owner with different values may differ in whether they are ever
// Ready.
absl::string_view GetReadinessClass(const Pod& pod);

// The pod's do-not-disrupt annotation key; empty if it has none.
absl::string_view FindDoNotDisruptAnnotation(const Pod& pod);

// The name of the leader of the pod's LeaderWorkerSet group; empty if none.
std::string FindGroupLeaderName(const Pod& pod);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_WORKLOAD_FRAMEWORKS_H_
