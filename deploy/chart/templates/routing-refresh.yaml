{{- include "informerd.completeValues" . -}}
{{- /* Writes the bundle again, so that new pods follow a rotation of the cluster's authority. */}}
{{- if .Values.routing.enabled }}
{{- $name := printf "%s-routing" (include "informerd.name" . | trunc 44 | trimSuffix "-") }}
{{- $metadata := set (include "informerd.metadata" . | fromYaml) "name" $name | toYaml }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- $metadata | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- $metadata | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "informerd.bundleSecret" . | quote }}]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $name }}, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- $metadata | nindent 2 }}
spec:
  schedule: {{ quote .Values.routing.schedule }}
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 0
  jobTemplate:
    spec:
      {{- $args := append (include "informerd.provisionArgs" . | fromYamlArray) "--authority=/etc/informerd/ca.crt" }}
      {{- $volume := dict "configMap" (dict "name" (printf "%s-client" (include "informerd.name" .))) }}
      {{- include "informerd.jobSpec" (dict "root" . "args" $args "account" $name "volume" $volume) | nindent 6 }}
{{- end }}
