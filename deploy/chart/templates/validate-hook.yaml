{{- include "informerd.completeValues" . -}}
{{- /* A running instance ignores a file that it can't use, so only the next pod would fail. */}}
{{- $args := list "validate" "--config=/etc/informerd/config.yaml" "--auth=caller" }}
{{- if eq .Values.kind "DaemonSet" }}{{ $args = append $args "--node-name=any" }}{{ end }}

{{- /* A variable's Secret or ConfigMap may not exist yet, and another variable may refer to it. */}}
{{- $env := list }}
{{- range .Values.extraEnv }}{{ if not (or .valueFrom (contains "$(" (toString .value))) }}{{ $env = append $env . }}{{ end }}{{ end }}

{{- $name := printf "%s-validate" (include "informerd.name" . | trunc 54 | trimSuffix "-") }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "informerd.hookMetadata" (dict "root" . "name" $name "events" "pre-install,pre-upgrade" "weight" 0) | nindent 2 }}
spec:
  {{- include "informerd.jobSpec" (dict "root" . "args" $args "env" $env "files" (dict "config.yaml" (toYaml .Values.config))) | nindent 2 }}
