{{- if and (include "plimsoll.tokenSecret" .) (not (dig "metrics" "secretName" "" .Values.AsMap)) }}
# This account has no rights, and runs no pod. It exists so that the cluster fills the Secret below with a value that nobody can
# guess, which a rendered manifest could not hold.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: plimsoll-scrape
  namespace: {{ .Release.Namespace }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
metadata:
  name: plimsoll-scrape
  namespace: {{ .Release.Namespace }}
  annotations:
    kubernetes.io/service-account.name: plimsoll-scrape
type: kubernetes.io/service-account-token
{{- end }}
