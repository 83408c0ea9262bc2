# Devices, volumes and controller fields that decide how a workload is treated.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata:
    name: mig
    labels: {nvidia.com/gpu.count: "2"}
  status:
    allocatable:
      cpu: "8"
      hugepages-2Mi: 1Gi
      nvidia.com/mig-1g.10gb: "7"
      nvidia.com/mig-3g.40gb: "2"
      nvidia.com/mig-7g.80gb: "0"
    conditions:
    - {type: MaintenancePlanned, status: "True"}
    - {type: MaintenanceInProgress, status: "False"}
    - {type: DrainInProgress, status: "True"}
    - {type: Ready, status: "True"}
- apiVersion: v1
  kind: Node
  metadata:
    name: time-shared
    labels: {cloud.google.com/gke-max-shared-clients-per-gpu: "48"}
  status:
    capacity: {nvidia.com/gpu: "96"}
- apiVersion: v1
  kind: Node
  metadata:
    name: partitioned
    labels:
      cloud.google.com/gke-gpu-partition-size: 1g.5gb
      node.kubernetes.io/instance-type: a2-highgpu-2g
  status:
    capacity: {nvidia.com/gpu: "14"}
- apiVersion: v1
  kind: Node
  metadata:
    name: partitioned-unknown
    labels: {cloud.google.com/gke-gpu-partition-size: 1g.5gb}
  status:
    capacity: {nvidia.com/gpu: "14"}
- apiVersion: v1
  kind: Node
  metadata:
    name: dra
    labels:
      cloud.google.com/gce-topology-subblock: rack-1
      node.kubernetes.io/instance-type: a5x-highgpu-4g-metal
- apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  metadata: {name: dra-gpus}
  spec:
    driver: gpu.nvidia.com
    nodeName: dra
    devices:
    - name: gpu-0
    - name: gpu-1
      taints: [{key: note, effect: None}]
    - name: gpu-2
      taints: [{key: xid, effect: NoSchedule}]
    - name: gpu-3
      taints: [{key: xid, effect: NoExecute}]
- apiVersion: resource.k8s.io/v1beta1
  kind: ResourceSlice
  metadata: {name: dra-nics}
  spec:
    driver: dra.net
    nodeName: dra
    devices:
    - {name: nic-0, basic: {}}
    - name: nic-1
      basic:
        taints: [{key: link, effect: NoSchedule}]
- apiVersion: v1
  kind: Pod
  metadata: {name: step, namespace: ml}
  spec:
    nodeName: dra
    restartPolicy: OnFailure
    schedulingGroup: {podGroupName: steps}
    containers:
    - name: main
      volumeMounts: [{name: data, mountPath: /data}]
    volumes:
    - {name: data, hostPath: {path: /mnt/disks/ssd0}}
    - {name: scratch, ephemeral: {volumeClaimTemplate: {}}}
- apiVersion: v1
  kind: Pod
  metadata: {name: server, namespace: ml}
  spec:
    nodeName: mig
    restartPolicy: Always
    schedulingGroup: {podGroupName: servers}
    evictionResponders: [{name: example.com/migrate}, {name: example.com/flush}]
    containers:
    - name: main
      volumeMounts:
      - {name: weights, mountPath: /weights, readOnly: true}
      - {name: driver, mountPath: /usr/local/nvidia}
    volumes:
    - {name: weights, hostPath: {path: /mnt/weights}}
    - {name: driver, hostPath: {path: /home/kubernetes/bin/nvidia}}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: by-node}
  spec:
    claimRef: {namespace: ml, name: step-scratch}
    nodeAffinity:
      required:
        nodeSelectorTerms:
        - matchExpressions: [{key: topology.topolvm.io/node, operator: In, values: [dra]}]
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: by-zone}
  spec:
    claimRef: {namespace: ml, name: zonal}
    nodeAffinity:
      required:
        nodeSelectorTerms:
        - matchExpressions: [{key: topology.gke.io/zone, operator: In, values: [us-central1-a]}]
- apiVersion: batch/v1
  kind: Job
  metadata: {name: complete, namespace: ml}
  status:
    conditions: [{type: Complete, status: "True"}]
- apiVersion: kubeflow.org/v1
  kind: PyTorchJob
  metadata:
    name: running
    namespace: ml
    managedFields:
    - {manager: operator, fieldsV1: {"f:status": {}}}
    - {manager: argocd, fieldsV1: {"f:spec": {"f:runPolicy": {"f:suspend": {}}}}}
  status:
    conditions: [{type: Failed, status: "False"}]
- apiVersion: workload.codeflare.dev/v1beta2
  kind: AppWrapper
  metadata: {name: failed, namespace: ml}
  spec: {suspend: true}
  status: {phase: Failed}
- apiVersion: leaderworkerset.x-k8s.io/v1
  kind: LeaderWorkerSet
  metadata: {name: limited, namespace: ml}
  spec:
    leaderWorkerTemplate: {maxGroupRestarts: 0}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: parallel, namespace: ml}
  spec: {podManagementPolicy: Parallel}
