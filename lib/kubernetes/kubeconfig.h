#ifndef HOSTWAVE_LIB_KUBERNETES_KUBECONFIG_H_
#define HOSTWAVE_LIB_KUBERNETES_KUBECONFIG_H_

#include <string>

#include "absl/status/statusor.h"
#include "hostwave/gke.h"
#include "net/http.h"

namespace hostwave {

// The cluster and the credentials that kubectl would use.
struct KubeConfig {
  Endpoint endpoint;
  // The cluster's name if it starts with "gke_", else the context's. gcloud
  // names both "gke_PROJECT_LOCATION_NAME", but users rename contexts. Empty in
  // a pod.
  std::string gke_name;
};

// Reads files only: no plug-in runs until a token is needed.
absl::StatusOr<KubeConfig> LoadKubeConfig(
    const ClusterOptions& options,
    const std::string& service_account_directory =
        "/var/run/secrets/kubernetes.io/serviceaccount");

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_KUBERNETES_KUBECONFIG_H_
