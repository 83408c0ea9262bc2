# Runs the plan in the ConfigMap hostwave-plan; see docs/running.md.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: hostwave-journal, namespace: hostwave}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: batch/v1
kind: Job
metadata: {name: hostwave, namespace: hostwave}
spec:
  backoffLimit: 20
  # The journal admits one process at a time.
  podReplacementPolicy: Failed
  # Rules match in order. A pod that is evicted, is deleted or crashes is
  # replaced, and resumes. A run that ends with a "no" waits for a person.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      # A plain deletion sets no DisruptionTarget: see --stop-exit-code below.
      - action: Ignore
        onExitCodes: {operator: In, values: [143]}
      - action: FailJob
        onExitCodes: {operator: In, values: [1]}
  template:
    metadata:
      labels: {app.kubernetes.io/name: hostwave}
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    spec:
      serviceAccountName: hostwave
      restartPolicy: Never
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: cloud.google.com/gke-accelerator, operator: DoesNotExist}
                  - {key: cloud.google.com/gke-tpu-accelerator, operator: DoesNotExist}
                  - {key: cloud.google.com/gke-spot, operator: DoesNotExist}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hostwave
          image: hostwave  # Yours, built from deploy/Dockerfile.
          args:
            - run
            - /plan/plan.json
            - --yes
            - --journal=/journal/run.db
            - --metrics=0.0.0.0:9090
            - --stop-exit-code=143
          env:
            # It never drains this node.
            - name: HOSTWAVE_NODE
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          ports: [{name: metrics, containerPort: 9090}]
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: plan, mountPath: /plan, readOnly: true}
            - {name: journal, mountPath: /journal}
      volumes:
        - name: plan
          configMap: {name: hostwave-plan}
        - name: journal
          persistentVolumeClaim: {claimName: hostwave-journal}
