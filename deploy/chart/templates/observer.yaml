{{- $o := .Values.observer }}
{{- $marks := or $o.protectLabel $o.protectAnnotation $o.lifecycleHook.name }}
{{- if and $marks (not $o.enabled) }}
{{- fail "protection and the lifecycle hook are the observer's work: set observer.enabled=true" }}
{{- end }}
{{- if $o.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: plimsoll-observer
  namespace: {{ .Release.Namespace }}
  {{- with $o.serviceAccountAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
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
  {{- if $marks }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-observer
{{ include "plimsoll.grant" (list "ClusterRole" "plimsoll-observer" "plimsoll-observer" .) }}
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
{{ include "plimsoll.grant" (list "Role" "plimsoll-observer" "plimsoll-observer" .) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: plimsoll-observer
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "plimsoll.labels" "observer" | nindent 4 }}
spec:
  replicas: 1
  # Two at once would both serve the lifecycle hook.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "plimsoll.labels" "observer" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "plimsoll.labels" "observer" | nindent 8 }}
    spec:
      serviceAccountName: plimsoll-observer
      {{- include "plimsoll.podBasics" . | nindent 6 }}
      nodeSelector:
        {{- toYaml $o.nodeSelector | nindent 8 }}
      tolerations:
        # It must leave a dead node soon, since nothing else sees that node's volumes. The default is five minutes.
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 15}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 15}
        {{- with $o.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with $o.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      priorityClassName: {{ dig "priorityClassName" "system-cluster-critical" $o | quote }}
      containers:
        - name: observer
          {{- include "plimsoll.image" . | nindent 10 }}
          args:
            - observer
            {{- include "plimsoll.serverArgs" . | nindent 12 }}
            {{- range $flag, $value := dict "protect-label" $o.protectLabel "protect-annotation" $o.protectAnnotation "lifecycle-hook" $o.lifecycleHook.name "lifecycle-deadline" $o.lifecycleHook.deadline }}
            {{- if $value }}
            - {{ printf "--%s=%s" $flag $value | quote }}
            {{- end }}
            {{- end }}
            {{- range $o.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            {{- if $o.lifecycleHook.name }}
            - name: AWS_REGION
              value: {{ required "the lifecycle hook needs observer.lifecycleHook.region" $o.lifecycleHook.region | quote }}
            {{- end }}
          {{- include "plimsoll.port" . | nindent 10 }}
          resources:
            {{- toYaml $o.resources | nindent 12 }}
          {{- include "plimsoll.unprivileged" . | nindent 10 }}
          {{- with include "plimsoll.portMounts" . | trim }}
          volumeMounts:
            {{- . | nindent 12 }}
      volumes:
        {{- include "plimsoll.portVolumes" $ | trim | nindent 8 }}
          {{- end }}
{{- end }}
