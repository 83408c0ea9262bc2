#ifndef HOSTWAVE_LIB_KUBERNETES_ANNOTATIONS_H_
#define HOSTWAVE_LIB_KUBERNETES_ANNOTATIONS_H_

#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "model/gke_labels.h"
#include "net/json.h"

// Helpers for editing an object with a merge patch.

namespace hostwave {

inline const json& GetAnnotation(const json& object, absl::string_view key) {
  return GetField(object, "metadata", "annotations", key);
}

// The annotation's entry in `patch`. Assign null to remove the annotation.
inline json& MutableAnnotation(json& patch, absl::string_view key) {
  return patch["metadata"]["annotations"][std::string(key)];
}

inline bool IsHeldBy(const json& object, const std::string& run) {
  return GetAnnotation(object, gke_labels::kHeldBy) == run;
}

// An action on a deleted object counts as done.
inline absl::Status IgnoreNotFound(const absl::Status& status) {
  return absl::IsNotFound(status) ? absl::OkStatus() : status;
}

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_KUBERNETES_ANNOTATIONS_H_
