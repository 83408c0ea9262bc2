#ifndef HOSTWAVE_LIB_MODEL_GKE_LABELS_H_
#define HOSTWAVE_LIB_MODEL_GKE_LABELS_H_

#include "absl/strings/string_view.h"

// The names that Google and hostwave put on Kubernetes objects.
namespace hostwave::gke_labels {

// Node labels: hardware and topology.
inline constexpr char kPool[] = "cloud.google.com/gke-nodepool";
inline constexpr char kZone[] = "topology.kubernetes.io/zone";
inline constexpr char kGkeZone[] = "topology.gke.io/zone";
inline constexpr char kBetaZone[] = "failure-domain.beta.kubernetes.io/zone";
inline constexpr char kHostname[] = "kubernetes.io/hostname";
inline constexpr char kMachineType[] = "node.kubernetes.io/instance-type";
inline constexpr char kBetaMachineType[] = "beta.kubernetes.io/instance-type";
inline constexpr char kGpu[] = "cloud.google.com/gke-accelerator";
inline constexpr char kTpu[] = "cloud.google.com/gke-tpu-accelerator";
inline constexpr char kAcceleratorCount[] =
    "cloud.google.com/gke-accelerator-count";
inline constexpr char kClientsPerGpu[] =
    "cloud.google.com/gke-max-shared-clients-per-gpu";
inline constexpr char kGpuPartitionSize[] =
    "cloud.google.com/gke-gpu-partition-size";
inline constexpr char kNvidiaGpuCount[] = "nvidia.com/gpu.count";
inline constexpr char kTpuTopology[] = "cloud.google.com/gke-tpu-topology";
inline constexpr char kTpuPartition[] =
    "cloud.google.com/gke-tpu-partition-4x4x4-id";
inline constexpr char kBlock[] = "cloud.google.com/gce-topology-block";
inline constexpr char kSubBlock[] = "cloud.google.com/gce-topology-subblock";
inline constexpr char kClique[] = "nvidia.com/gpu.clique";

// Node labels: provisioning.
inline constexpr char kReservation[] = "cloud.google.com/reservation-name";
inline constexpr char kReservationProject[] =
    "cloud.google.com/reservation-project";
inline constexpr char kReservationAffinity[] =
    "cloud.google.com/reservation-affinity";
inline constexpr char kProvisioning[] = "cloud.google.com/gke-provisioning";
inline constexpr char kSpot[] = "cloud.google.com/gke-spot";
inline constexpr char kPreemptible[] = "cloud.google.com/gke-preemptible";
inline constexpr char kFlexStart[] = "cloud.google.com/gke-flex-start";
inline constexpr char kAutopilotManaged[] =
    "cloud.google.com/autopilot-managed-node";

// Node labels: maintenance.
inline constexpr char kScheduledMaintenance[] =
    "cloud.google.com/scheduled-maintenance-time";
inline constexpr char kPerformMaintenance[] =
    "cloud.google.com/perform-maintenance";
inline constexpr char kActiveMaintenance[] =
    "cloud.google.com/active-node-maintenance";
inline constexpr char kFaultBehavior[] = "cloud.google.com/fault-behavior";
inline constexpr char kReportAndReplaceStatus[] =
    "cloud.google.com/report-and-replace-status";

// Node annotations.
inline constexpr char kUpcomingMaintenance[] =
    "node.gke.io/upcoming-maintenance";
inline constexpr char kMaintenanceState[] = "node.gke.io/maintenance-state";
inline constexpr char kOpportunisticConfig[] =
    "node.gke.io/opportunistic-config";
inline constexpr char kEndOfLife[] = "node.gke.io/machine-termination-datetime";
inline constexpr char kFaultDescription[] =
    "cloud.google.com/fault-description";
inline constexpr char kInstanceId[] = "container.googleapis.com/instance_id";
inline constexpr char kScaleDownDisabled[] =
    "cluster-autoscaler.kubernetes.io/scale-down-disabled";

// A pod annotation.
inline constexpr char kSafeToEvict[] =
    "cluster-autoscaler.kubernetes.io/safe-to-evict";

// Resources, and the taints of the same names.
inline constexpr char kGpuResource[] = "nvidia.com/gpu";
inline constexpr char kTpuResource[] = "google.com/tpu";

// Taints.
inline constexpr char kImpendingTerminationTaint[] =
    "cloud.google.com/impending-node-termination";
inline constexpr char kWindowStartedTaint[] =
    "cloud.google.com/maintenance-window-started";
inline constexpr char kQueuedTaint[] = "cloud.google.com/gke-queued";

// The ConfigMap in kube-system that turns graceful termination on, and its key.
inline constexpr char kDisruptionConfigMap[] = "gke-disruption-handling";
inline constexpr char kDisruptionConfigKey[] = "maintenance-experience.yaml";

// The prefix of hostwave's own keys.
inline constexpr char kHostwavePrefix[] = "hostwave/";
// The annotation that names the run that holds a node or a controller.
inline constexpr char kHeldBy[] = "hostwave/held-by";
// The annotation that says what to restore on release.
inline constexpr char kPreviousState[] = "hostwave/before";
// The annotation in which the decoder keeps a service pod's
// spec.schedulingGroup. It is never written to a cluster.
inline constexpr absl::string_view kSchedulingGroup =
    "hostwave/scheduling-group";
// The PreferNoSchedule taint on a node that a run has yet to start. Its value
// is the run's name.
inline constexpr char kWaitingTaint[] = "hostwave/waiting";

}  // namespace hostwave::gke_labels

#endif  // HOSTWAVE_LIB_MODEL_GKE_LABELS_H_
