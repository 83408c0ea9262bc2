#ifndef HOSTWAVE_LIB_MODEL_DERIVED_ANNOTATIONS_H_
#define HOSTWAVE_LIB_MODEL_DERIVED_ANNOTATIONS_H_

// Annotations in which the decoder keeps fields that only `check` reads. Each
// value is a comma-separated list. They are never written to a cluster.

namespace hostwave::derived_annotations {

// The names in a pod's spec.evictionResponders.
inline constexpr char kEvictionResponders[] = "hostwave/eviction-responders";
// Which of a node's conditions MaintenancePlanned, DrainInProgress and
// MaintenanceInProgress are True.
inline constexpr char kLifecycleConditions[] = "hostwave/lifecycle-conditions";

}  // namespace hostwave::derived_annotations

#endif  // HOSTWAVE_LIB_MODEL_DERIVED_ANNOTATIONS_H_
