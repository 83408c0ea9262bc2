# One object of each kind that hostwave reads, as Kubernetes and Google print them.
apiVersion: v1
kind: Node
metadata:
  name: gke-prod-gpu-a6902ce5-33h2
  uid: u1
  resourceVersion: "7"
  creationTimestamp: "2027-01-01T00:00:00Z"
  labels:
    cloud.google.com/gke-nodepool: gpu
    cloud.google.com/gke-accelerator: nvidia-gb200
    cloud.google.com/gce-topology-subblock: hash1
    cloud.google.com/perform-maintenance: "true"
  annotations:
    hostwave/held-by: run-1
    node.gke.io/machine-termination-datetime: "2027-06-01T00:00:00Z"
    node.gke.io/upcoming-maintenance: '{"can_reschedule":"false","maintenance_status":"PENDING","maintenance_reason":["FAILURE_GPU"],"window_start_time":"2027-03-01T00:00:00+00:00"}'
spec:
  providerID: gce://example/us-central1-a/gke-prod-gpu-a6902ce5-33h2
  unschedulable: true
  taints:
  - {key: hostwave/waiting, value: run-2, effect: PreferNoSchedule}
status:
  allocatable: {cpu: 1930m, memory: 12Gi, nvidia.com/gpu: "0", pods: "32"}
  capacity: {cpu: "2", nvidia.com/gpu: "4"}
  conditions:
  - {type: Ready, status: Unknown, lastTransitionTime: "2027-03-01T00:00:00Z"}
  - {type: SysctlChanged, status: "True"}
  nodeInfo: {bootID: b1, kubeletVersion: v1.33.5-gke.100}
---
apiVersion: v1
kind: Pod
metadata:
  name: train-0
  namespace: ml
  deletionTimestamp: "2027-03-01T00:00:00Z"
  labels: {app: train}
  annotations:
    batch.kubernetes.io/job-completion-index: "0"
    kubectl.kubernetes.io/last-applied-configuration: hunter2
  ownerReferences:
  - {apiVersion: v1, kind: ConfigMap, name: other}
  - {apiVersion: batch/v1, kind: Job, name: train, uid: u2, controller: true}
spec:
  nodeName: gke-prod-gpu-a6902ce5-33h2
  terminationGracePeriodSeconds: 600
  schedulingGroup: {podGroupName: ring}
  nodeSelector: {cloud.google.com/gke-nodepool: gpu}
  tolerations: [{operator: Exists}]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchExpressions: [{key: rack, operator: Gt, values: ["3"]}]
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: rack}]
  overhead: {cpu: 10m}
  initContainers:
  - {name: sidecar, restartPolicy: Always, resources: {requests: {cpu: 100m, memory: 1Gi}}}
  - {name: fetch, resources: {requests: {cpu: 2}}}
  containers:
  - name: main
    command: [hunter2]
    env: [{name: PASSWORD, value: hunter2}]
    resources: {requests: {cpu: 0.5, memory: 2Gi}, limits: {cpu: 4, nvidia.com/gpu: 4}}
  volumes:
  - {name: data, persistentVolumeClaim: {claimName: data}}
  - {name: scratch, emptyDir: {}}
status:
  phase: Running
  conditions:
  - {type: DisruptionTarget, status: "True", reason: TerminationByKubelet}
  containerStatuses:
  - name: main
    restartCount: 2
    lastState: {terminated: {reason: OOMKilled, exitCode: 137, finishedAt: "2027-03-01T00:00:00Z"}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: train, namespace: ml, uid: u2, annotations: {hostwave/held-by: run-1}}
spec:
  suspend: true
  podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}
status: {failed: 2}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: ml}, spec: {}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: train, namespace: ml, generation: 2}
spec: {maxUnavailable: 25%, unhealthyPodEvictionPolicy: AlwaysAllow, selector: {matchLabels: {app: train}}}
status: {observedGeneration: 2, disruptionsAllowed: 1, currentHealthy: 4, desiredHealthy: 3, expectedPods: 4}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: pv-1}
spec: {local: {path: /mnt/ssd}, claimRef: {namespace: ml, name: data}}
status: {phase: Bound}
---
apiVersion: events.k8s.io/v1
kind: Event
metadata: {name: e1, namespace: kube-system}
regarding: {kind: Node, name: gke-prod-gpu-a6902ce5-33h2}
reason: MaintenanceWindowScheduled
note: "a \"window\"\nis booked"
eventTime: "2027-03-01T00:00:00.250000Z"
---
{apiVersion: v1, kind: Namespace, metadata: {name: kube-system, uid: cluster-1}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: gke-disruption-handling, namespace: kube-system}
data:
  maintenance-experience.yaml: |
    gracefulTermination: true
---
{apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {token: hunter2}}
---
{apiVersion: longhorn.io/v1beta2, kind: Node, metadata: {name: not-a-node}}
---
name: prod
location: us-central1
selfLink: https://container.googleapis.com/v1/projects/example/locations/us-central1/clusters/prod
currentMasterVersion: 1.34.1-gke.100
labelFingerprint: 12e45678
masterAuth: {clientKey: hunter2}
maintenancePolicy:
  window:
    dailyMaintenanceWindow: {startTime: "03:00"}
    maintenanceExclusions:
      launch: {startTime: "2027-03-01T00:00:00Z", endTime: "2027-04-01T00:00:00Z"}
nodePools:
- name: gpu
  version: 1.33.5-gke.100
  locations: [us-central1-a]
  management: {autoUpgrade: true}
  upgradeSettings: {maxUnavailable: 2, strategy: SURGE}
  config:
    machineType: a4x-highgpu-4g
    reservationAffinity:
      consumeReservationType: SPECIFIC_RESERVATION
      values: [projects/owner/reservations/big/reservationBlocks/b1]
---
kind: compute#reservationSubBlock
name: s1
selfLink: https://www.googleapis.com/compute/v1/projects/owner/zones/us-central1-a/reservations/big/reservationBlocks/b1/reservationSubBlocks/s1
count: 18
inUseCount: 1
physicalTopology: {subBlock: hash1}
reservationSubBlockMaintenance:
  upcomingGroupMaintenance: {maintenanceStatus: ONGOING}
---
kind: compute#reservation
name: big
selfLink: https://www.googleapis.com/compute/v1/projects/owner/zones/us-central1-a/reservations/big
schedulingType: GROUPED
advancedDeploymentControl: {reservationOperationalMode: ALL_CAPACITY}
specificReservation: {count: "36", inUseCount: "1"}
deleteAtTime: "2028-01-01T00:00:00Z"
---
kind: compute#instance
name: gke-prod-gpu-a6902ce5-33h2
lastStartTimestamp: "2027-02-28T16:00:00.000-08:00"
resourceStatus: {upcomingMaintenance: {}}
