{{- define "plimsoll.monitoringLabels" -}}
labels:
  {{- toYaml (merge (dict "app.kubernetes.io/name" "plimsoll") .labels) | nindent 2 }}
{{- end }}
{{- if .Values.podMonitor.enabled }}
{{- range list "agent" "observer" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: plimsoll-{{ . }}
  namespace: {{ $.Release.Namespace }}
  {{- include "plimsoll.monitoringLabels" $.Values.podMonitor | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "plimsoll.labels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ $.Values.podMonitor.interval }}
      # A series' namespace and pod are those of the workload, not of the agent.
      honorLabels: true
      {{- with include "plimsoll.tokenSecret" $ }}
      authorization:
        credentials: {name: {{ . | quote }}, key: token}
      {{- end }}
      relabelings:
        - {targetLabel: job, replacement: plimsoll-{{ . }}}
        {{- if eq . "agent" }}
        - {targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
        {{- end }}
        - {action: labeldrop, regex: container}
      {{- with $.Values.tls }}
      {{- if .secretName }}
      scheme: https
      tlsConfig:
        serverName: {{ .serverName | quote }}
        ca: {secret: {name: {{ .secretName | quote }}, key: ca.crt}}
        {{- with .clientSecretName }}
        cert: {secret: {name: {{ . | quote }}, key: tls.crt}}
        keySecret: {name: {{ . | quote }}, key: tls.key}
        {{- end }}
      {{- end }}
      {{- end }}
{{- end }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: plimsoll
  namespace: {{ .Release.Namespace }}
  {{- include "plimsoll.monitoringLabels" .Values.prometheusRule | nindent 2 }}
spec:
  {{- $rules := .Files.Get "files/alerts.yaml" | replace "runbook_url: docs/" (printf "runbook_url: %s/" (trimSuffix "/" .Values.prometheusRule.docsURL)) | fromYaml }}
  groups:
    {{- range $rules.groups }}
    {{- if or (ne .name "plimsoll-observer") $.Values.observer.enabled }}
    {{- toYaml (list .) | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: plimsoll-dashboard
  namespace: {{ .Release.Namespace }}
  {{- include "plimsoll.monitoringLabels" .Values.dashboard | nindent 2 }}
data:
  plimsoll.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
