{{/* Names are fixed, since two releases in one cluster would fight over the same conditions. */}}

{{- define "plimsoll.labels" -}}
app.kubernetes.io/name: plimsoll
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "plimsoll.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "plimsoll.podBasics" -}}
enableServiceLinks: false
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "plimsoll.kubeletRoot" -}}
{{- $usual := "/var/lib/kubelet" -}}
{{- $roots := dict "k3s" $usual "rke2" $usual "talos" $usual "k0s" "/var/lib/k0s/kubelet" "microk8s" "/var/snap/microk8s/common/var/lib/kubelet" -}}
{{- .Values.kubeletRoot | default (get $roots .Values.distribution) -}}
{{- end }}

{{/* Not empty on OpenShift. */}}
{{- define "plimsoll.openshift" -}}
{{- if or (eq .Values.distribution "openshift") (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}true{{ end }}
{{- end }}

{{- define "plimsoll.unprivileged" -}}
{{- $context := dict "runAsNonRoot" true "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- /* OpenShift gives each namespace its own range of users, and refuses any other. */}}
{{- if not (include "plimsoll.openshift" .) }}
{{- $_ := set $context "runAsUser" 65534 }}
{{- end -}}
securityContext:
  {{- toYaml (mergeOverwrite $context (.Values.observer.securityContext | default dict)) | nindent 2 }}
{{- end }}

{{/* A pod that tolerates every taint would be sent to these nodes, and stay Pending there. */}}
{{- define "plimsoll.realNodes" -}}
nodeAffinity:
  requiredDuringSchedulingIgnoredDuringExecution:
    nodeSelectorTerms:
      - matchExpressions:
          - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
          - {key: type, operator: NotIn, values: [virtual-kubelet]}
{{- end }}

{{/* The flags that the agent and the observer share. */}}
{{- define "plimsoll.serverArgs" -}}
- --listen=[$(POD_IP)]:9731
- --stuck-after={{ .Values.stuckAfter }}
- --log-format={{ .Values.logFormat }}
{{- with .Values.autoscaler }}
- --autoscaler={{ . }}
{{- end }}
{{- if .Values.tls.secretName }}
- --web-config-file=/etc/plimsoll/web.yaml
{{- end }}
{{- if include "plimsoll.tokenSecret" . }}
- --metrics-token-file=/etc/plimsoll-scrape/token
{{- end }}
{{- end }}

{{- define "plimsoll.probe" -}}
{{- if .tls.clientSecretName -}}
{{- /* The kubelet has no client certificate to show. */ -}}
tcpSocket: {port: metrics}
{{- else -}}
httpGet: {path: {{ .path }}, port: metrics{{ if .tls.secretName }}, scheme: HTTPS{{ end }}}
{{- end }}
timeoutSeconds: 5
{{- end }}

{{- define "plimsoll.port" -}}
ports:
  - {name: metrics, containerPort: 9731}
readinessProbe:
  {{- include "plimsoll.probe" (dict "tls" .Values.tls "path" "/readyz") | nindent 2 }}
livenessProbe:
  {{- include "plimsoll.probe" (dict "tls" .Values.tls "path" "/healthz") | nindent 2 }}
  failureThreshold: 6
{{- end }}

{{/* The Secret whose token a scrape must show. It is empty if the port is open, or if a client certificate is the credential. */}}
{{- define "plimsoll.tokenSecret" -}}
{{- /* An upgrade with --reuse-values has no metrics. */ -}}
{{- $metrics := .Values.metrics | default dict -}}
{{- if and $metrics.open $metrics.secretName }}{{ fail "metrics.open and metrics.secretName contradict each other" }}{{ end -}}
{{- if $metrics.secretName }}{{ $metrics.secretName }}
{{- else if not (or $metrics.open .Values.tls.clientSecretName) }}plimsoll-scrape
{{- end -}}
{{- end }}

{{/* The mounts and the volumes of the port's certificate and token. Either list may be empty. */}}
{{- define "plimsoll.portMounts" -}}
{{- if .Values.tls.secretName }}
- {name: tls, mountPath: /etc/plimsoll, readOnly: true}
{{- end }}
{{- if include "plimsoll.tokenSecret" . }}
- {name: scrape, mountPath: /etc/plimsoll-scrape, readOnly: true}
{{- end }}
{{- end }}

{{- define "plimsoll.portVolumes" -}}
{{- with .Values.tls.secretName }}
- name: tls
  projected:
    sources:
      - configMap: {name: plimsoll-web}
      - secret: {name: {{ . | quote }}}
{{- end }}
{{- with include "plimsoll.tokenSecret" . }}
- name: scrape
  # Without the Secret the pod still starts, and refuses every scrape.
  secret: {secretName: {{ . | quote }}, optional: true, items: [{key: token, path: token}]}
{{- end }}
{{- end }}

{{/*
Not empty where the Role plimsoll-reader is made. Its port-forward reaches every pod of the namespace, so that must be known to be
Plimsoll's own: by its name, because the chart makes it, or because a value says so.
*/}}
{{- define "plimsoll.ownNamespace" -}}
{{- $namespace := .Release.Namespace -}}
{{- $declared := dig "reader" "ownNamespace" false .Values.AsMap -}}
{{- if regexMatch "^(default|kube-.*|openshift(-.*)?)$" $namespace -}}
{{- if $declared }}{{ fail (printf "the namespace %s is shared, so reader.ownNamespace cannot be true: install into one of Plimsoll's own" $namespace) }}{{ end -}}
{{- else if or $declared .Values.createNamespace (contains "plimsoll" $namespace) }}true
{{- end -}}
{{- end }}

{{/* Takes a list: the role's kind, its name, the service account, and the chart's context. */}}
{{- define "plimsoll.grant" -}}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ index . 0 }}
  name: {{ index . 1 }}
subjects:
  - kind: ServiceAccount
    name: {{ index . 2 }}
    namespace: {{ (index . 3).Release.Namespace }}
{{- end }}
