{{- include "informerd.completeValues" . -}}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "informerd.account" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "informerd.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
