{{- include "informerd.completeValues" . -}}
{{- /* Writes the bundle again, so that new pods follow a rotation of the cluster's authority. */}}
{{- if .Values.routing.enabled }}
{{- $name := printf "%s-routing" (include "informerd.name" . | trunc 44 | trimSuffix "-") }}
{{- $metadata := set (include "informerd.metadata" . | fromYaml) "name" $name | toYaml }}
{{- $account := include "informerd.givenAccount" . | default $name }}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- $metadata | nindent 2 }}
{{- end }}
{{- if .Values.jobs.createRoles }}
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
  - {kind: ServiceAccount, name: {{ quote $account }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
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
      {{- $volume := dict "secret" (dict "secretName" (include "informerd.bundleSecret" .)) }}
      {{- include "informerd.jobSpec" (dict "root" . "args" $args "account" $account "volume" $volume) | nindent 6 }}
{{- end }}
