{{- /* An upgrade with --reuse-values has no stateDir. */}}
{{- $stateDir := dig "stateDir" "/var/lib/plimsoll" .Values.AsMap -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: plimsoll
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "plimsoll.labels" "agent" | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "plimsoll.labels" "agent" | nindent 6 }}
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        {{- include "plimsoll.labels" "agent" | nindent 8 }}
      annotations:
        # A leaving node is when the agent is needed most.
        cluster-autoscaler.kubernetes.io/enable-ds-eviction: "false"
        {{- with .Values.agent.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: plimsoll
      priorityClassName: {{ dig "priorityClassName" "system-node-critical" .Values.agent | quote }}
      hostPID: true
      dnsPolicy: Default
      terminationGracePeriodSeconds: 10
      {{- include "plimsoll.podBasics" . | nindent 6 }}
      nodeSelector:
        {{- toYaml .Values.agent.nodeSelector | nindent 8 }}
      tolerations:
        {{- toYaml .Values.agent.tolerations | nindent 8 }}
      affinity:
        {{- .Values.agent.affinity | default (include "plimsoll.realNodes" . | fromYaml) | toYaml | nindent 8 }}
      containers:
        - name: agent
          {{- include "plimsoll.image" . | nindent 10 }}
          args:
            - agent
            - --host-root=/host
            {{- include "plimsoll.serverArgs" . | nindent 12 }}
            - --serve-readers
            - --conditions={{ .Values.conditions }}
            - --eviction={{ .Values.eviction.mode }}
            {{- with .Values.eviction.hard }}
            - {{ print "--eviction-hard=" . | quote }}
            {{- end }}
            {{- with .Values.eviction.margin }}
            - {{ print "--eviction-margin=" . | quote }}
            {{- end }}
            {{- with .Values.eviction.namespaces }}
            - {{ print "--eviction-namespaces=" (join "," .) | quote }}
            {{- end }}
            {{- if .Values.eviction.reclaim }}
            - --reclaim
            {{- end }}
            {{- if .Values.eviction.capWrites }}
            - --cap-writes
            {{- end }}
            {{- with include "plimsoll.kubeletRoot" . }}
            - {{ print "--kubelet-root=" . | quote }}
            {{- end }}
            {{- if eq (toString .Values.hostWalk) "false" }}
            - --host-walk=false
            {{- end }}
            {{- if .Values.kubeletConfigz }}
            - --kubelet-configz
            {{- end }}
            {{- range .Values.agent.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            # With these, a command that is run in this container needs no flags.
            - {name: PLIMSOLL_HOST_ROOT, value: /host}
            {{- with include "plimsoll.kubeletRoot" . }}
            - {name: PLIMSOLL_KUBELET_ROOT, value: {{ . | quote }}}
            {{- end }}
            {{- if $stateDir }}
            - {name: PLIMSOLL_STATE_DIR, value: /var/lib/plimsoll}
            {{- end }}
          {{- include "plimsoll.port" . | nindent 10 }}
          resources:
            {{- toYaml .Values.agent.resources | nindent 12 }}
          securityContext:
            {{- toYaml (mergeOverwrite (dict "privileged" true "readOnlyRootFilesystem" true) (.Values.agent.securityContext | default dict)) | nindent 12 }}
          volumeMounts:
            # Without propagation the agent's own copy of each mount would keep every volume busy.
            - {name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
            - {name: run, mountPath: /run/plimsoll}
            {{- if $stateDir }}
            - {name: state, mountPath: /var/lib/plimsoll}
            {{- end }}
            {{- with include "plimsoll.portMounts" . | trim }}
            {{- . | nindent 12 }}
            {{- end }}
      volumes:
        - name: host
          hostPath: {path: /, type: Directory}
        - name: run
          hostPath: {path: /run/plimsoll, type: DirectoryOrCreate}
        {{- if $stateDir }}
        - name: state
          hostPath: {path: {{ $stateDir | quote }}, type: DirectoryOrCreate}
        {{- end }}
        {{- with include "plimsoll.portVolumes" . | trim }}
        {{- . | nindent 8 }}
        {{- end }}
