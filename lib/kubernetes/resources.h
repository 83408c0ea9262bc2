#ifndef HOSTWAVE_LIB_KUBERNETES_RESOURCES_H_
#define HOSTWAVE_LIB_KUBERNETES_RESOURCES_H_

#include <string>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace hostwave {

// A kind of object in the Kubernetes API.
struct Resource {
  std::string group;
  std::string version;  // Empty until discovered, for a custom resource.
  std::string plural;
  std::string kind;
  // The JSON pointer of its suspend field; empty if it cannot be suspended.
  std::string suspend_field;
  // Whether its objects are part of a Fleet.
  bool mirrored = true;

  // The URL path for all namespaces, one namespace, or one object.
  std::string GetPath(absl::string_view ns = "",
                      absl::string_view name = "") const;
  // For example, "jobs.batch".
  std::string GetName() const;
};

inline const Resource kNodes = {"", "v1", "nodes", "Node"};
inline const Resource kPods = {"", "v1", "pods", "Pod"};
inline const Resource kEvents = {"", "v1", "events", "Event"};
inline const Resource kNamespaces = {"", "v1", "namespaces", "Namespace"};
inline const Resource kConfigMaps = {"", "v1", "configmaps", "ConfigMap"};
inline const Resource kLeases = {"coordination.k8s.io", "v1", "leases",
                                 "Lease"};
inline constexpr absl::string_view kKueueGroup = "kueue.x-k8s.io";

// The resources that hostwave lists. deploy/rbac.yaml grants access to them.
absl::Span<const Resource> GetKnownResources();

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_KUBERNETES_RESOURCES_H_
