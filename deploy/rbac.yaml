# What `hostwave run` may do, and no more. It reads no Secret, and one ConfigMap.
apiVersion: v1
kind: Namespace
metadata:
  name: hostwave
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: hostwave, namespace: hostwave}
---
# Enough by itself for every command but `run` and `abort`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: hostwave-read}
rules:
  - apiGroups: [""]
    resources: [nodes, pods, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [gke-disruption-handling]
    verbs: [get]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [list, watch]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [list, watch]
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [list, watch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [list, watch]
  - apiGroups: [workload.codeflare.dev]
    resources: [appwrappers]
    verbs: [list, watch]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: hostwave-run}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch]
  # Add `delete` only for a policy with override_budgets.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/eviction, events]
    verbs: [create]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, patch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get, patch]
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [get, patch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [get, patch]
  - apiGroups: [workload.codeflare.dev]
    resources: [appwrappers]
    verbs: [get, patch]
  # A job's Workload may belong to one of its owners. If a kind that is not
  # listed here lies between the two, add `get` for that kind.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [get, list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: hostwave-read}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hostwave-read}
subjects: [{kind: ServiceAccount, name: hostwave, namespace: hostwave}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: hostwave-run}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hostwave-run}
subjects: [{kind: ServiceAccount, name: hostwave, namespace: hostwave}]
---
# Made here, since the right to create a Lease cannot be limited to one name.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: hostwave, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: hostwave-lease, namespace: kube-system}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [hostwave]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: hostwave-lease, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hostwave-lease}
subjects: [{kind: ServiceAccount, name: hostwave, namespace: hostwave}]
