# Rendered from deploy/chart by `make manifests`.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: plimsoll-observer
  namespace: plimsoll
---
# docs/security.md gives the reason for each rule.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-observer
rules:
  - apiGroups: [""]
    resources: [nodes, pods, persistentvolumes, replicationcontrollers]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-observer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: plimsoll-observer
subjects:
  - kind: ServiceAccount
    name: plimsoll-observer
    namespace: plimsoll
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: plimsoll-observer
  namespace: kube-node-lease
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: plimsoll-observer
  namespace: kube-node-lease
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: plimsoll-observer
subjects:
  - kind: ServiceAccount
    name: plimsoll-observer
    namespace: plimsoll
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: plimsoll-observer
  namespace: plimsoll
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: observer
spec:
  replicas: 1
  # Two at once would both serve the lifecycle hook.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      app.kubernetes.io/name: plimsoll
      app.kubernetes.io/component: observer
  template:
    metadata:
      labels:
        app.kubernetes.io/name: plimsoll
        app.kubernetes.io/component: observer
    spec:
      serviceAccountName: plimsoll-observer
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        # It must leave a dead node soon, since nothing else sees that node's volumes. The default is five minutes.
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 15}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 15}
      priorityClassName: "system-cluster-critical"
      containers:
        - name: observer
          image: "plimsoll:dev"
          imagePullPolicy: IfNotPresent
          args:
            - observer
            - --listen=[$(POD_IP)]:9731
            - --stuck-after=2m
            - --log-format=text
            - --autoscaler=cluster-autoscaler
            - --metrics-token-file=/etc/plimsoll-scrape/token
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: metrics, containerPort: 9731}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 100m
              ephemeral-storage: 64Mi
              memory: 192Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            runAsUser: 65534
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - {name: scrape, mountPath: /etc/plimsoll-scrape, readOnly: true}
      volumes:
        - name: scrape
          # Without the Secret the pod still starts, and refuses every scrape.
          secret: {secretName: "plimsoll-scrape", optional: true, items: [{key: token, path: token}]}
