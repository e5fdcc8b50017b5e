{{- include "informerd.completeValues" . -}}
{{- /*
A template would make another key each time, and leave it in Helm's record. So a Job makes the
certificate and publishes its authority, with rights to those objects alone, which end with it.
*/}}
{{- if include "informerd.knowsAuthority" . }}
{{- $name := printf "%s-provision" (include "informerd.name" . | trunc 53 | trimSuffix "-") }}
{{- $client := printf "%s-client" (include "informerd.name" .) }}
{{- $hook := dict "root" . "name" $name "events" "pre-install,pre-upgrade,pre-rollback" "weight" 1 }}
{{- $namespaces := append .Values.clientNamespaces .Release.Namespace | uniq }}

{{- $args := include "informerd.provisionArgs" . | fromYamlArray }}
{{- $args = append $args (printf "--server=https://%s:%d" (include "informerd.host" .) (int .Values.service.port)) }}
{{- range $namespaces }}{{ $args = append $args (printf "--client=%s/%s" . $client) }}{{ end }}

{{- $files := dict }}
{{- $secrets := list }}
{{- if .Values.tls.ca }}
  {{- $files = dict "ca.crt" .Values.tls.ca }}
  {{- $args = append $args "--authority=/etc/informerd/ca.crt" }}
{{- else }}
  {{- $secrets = list (include "informerd.tlsSecret" .) }}
  {{- $args = append $args (print "--self-signed=" (first $secrets)) }}
  {{- range include "informerd.dnsNames" . | fromYamlArray }}{{ $args = append $args (print "--dns-name=" .) }}{{ end }}
{{- end }}
{{- if .Values.routing.enabled }}{{ $secrets = append $secrets (include "informerd.bundleSecret" .) }}{{ end }}
{{- $account := include "informerd.givenAccount" . | default $name }}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "informerd.hookMetadata" $hook | nindent 2 }}
{{- end }}

{{- $role := printf "%s.provision" (include "informerd.clusterName" .) }}
{{- range $namespace := ternary $namespaces list .Values.jobs.createRoles }}
{{- $metadata := include "informerd.hookMetadata" (merge (dict "name" $role "namespace" $namespace) $hook) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- $metadata | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ quote $client }}]
    verbs: [create, patch]
  {{- if and $secrets (eq $namespace $.Release.Namespace) }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: {{ toJson $secrets }}
    verbs: [get, create, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $account }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "informerd.hookMetadata" (set $hook "weight" 2) | nindent 2 }}
spec:
  {{- include "informerd.jobSpec" (dict "root" . "args" $args "account" $account "files" $files) | nindent 2 }}
{{- end }}
