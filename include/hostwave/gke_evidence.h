#ifndef HOSTWAVE_GKE_EVIDENCE_H_
#define HOSTWAVE_GKE_EVIDENCE_H_

// Evidence for Diagnose, from Google. Link hostwave::gke. Both functions are
// thread-safe.

#include "absl/status/statusor.h"
#include "hostwave/fleet.h"
#include "hostwave/gke.h"
#include "hostwave/v1/findings.pb.h"

namespace hostwave {

// Fills each of the request's project, location and cluster that is empty, if
// the kubeconfig names its cluster as gcloud does. It only reads files.
void FillFromKubeconfig(const ClusterOptions& options,
                        v1::DiagnosisRequest& request);

// Queries Cloud Logging and Cloud Monitoring. If neither `request` nor `fleet`
// gives the project, location, cluster or time, it fails and lists the missing
// ones. A service that cannot be read yields a source with its `error` set.
absl::StatusOr<v1::Evidence> CollectEvidence(
    const Fleet& fleet, const v1::DiagnosisRequest& request);

}  // namespace hostwave

#endif  // HOSTWAVE_GKE_EVIDENCE_H_
