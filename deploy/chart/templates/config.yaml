{{- include "informerd.completeValues" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "informerd.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- toYaml .Values.config | nindent 4 }}
