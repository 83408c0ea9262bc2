# A small cluster in which `hostwave check` finds nothing, with all that it
# needs to check every rule.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: ConfigMap
  metadata: {namespace: kube-system, name: gke-disruption-handling}
  data: {maintenance-experience.yaml: "gracefulTermination: true"}

- apiVersion: v1
  kind: Node
  metadata: {name: system-1, labels: {cloud.google.com/gke-nodepool: system}}
- &gpu-node
  apiVersion: v1
  kind: Node
  metadata:
    name: gpu-1
    labels: &gpu-labels
      cloud.google.com/gke-nodepool: gpu
      cloud.google.com/gke-accelerator: nvidia-h100-80gb
  spec:
    taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]
  status:
    allocatable: {cpu: "200", memory: 1800Gi, pods: "110", nvidia.com/gpu: "8"}
    nodeInfo: {kubeletVersion: v1.34.1-gke.2037001}
- {<<: *gpu-node, metadata: {name: gpu-2, labels: *gpu-labels}}

# A model with a replica on each node, and a budget that lets one go.
- &replica
  apiVersion: v1
  kind: Pod
  metadata: &replica-metadata
    namespace: serving
    name: llama-0
    labels: {model: llama}
    ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: llama, controller: true}]
  spec: &gpu-spec
    nodeName: gpu-1
    containers: [{name: main, resources: {limits: {nvidia.com/gpu: "4"}}}]
    tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
  status: &running
    phase: Running
    conditions: [{type: Ready, status: "True"}]
- <<: *replica
  metadata: {<<: *replica-metadata, name: llama-1}
  spec: {<<: *gpu-spec, nodeName: gpu-2}
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {namespace: serving, name: llama}
  spec: {maxUnavailable: 1, selector: {matchLabels: {model: llama}}}

# A job with time to checkpoint, whose retries a disruption does not spend.
- apiVersion: batch/v1
  kind: Job
  metadata: {namespace: research, name: tune}
  spec:
    backoffLimit: 0
    podFailurePolicy:
      rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]
- apiVersion: v1
  kind: Pod
  metadata:
    namespace: research
    name: tune-x7k2p
    creationTimestamp: "2027-02-28T09:00:00Z"
    ownerReferences: [{apiVersion: batch/v1, kind: Job, name: tune, controller: true}]
  spec: {<<: *gpu-spec, terminationGracePeriodSeconds: 600}
  status: *running
---
# As `gcloud beta container clusters describe` prints it.
name: prod
location: us-central1
currentMasterVersion: 1.34.1-gke.2037001
nodePools:
- name: system
- name: gpu
  management: {autoUpgrade: false}
  config:
    hostMaintenancePolicy:
      maintenanceInterval: PERIODIC
      opportunisticMaintenanceStrategy: {nodeIdleTimeWindow: 600s, minNodesPerPool: "1"}
