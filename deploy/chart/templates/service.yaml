{{- include "informerd.completeValues" . -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "informerd.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  sessionAffinity: {{ .Values.service.sessionAffinity }}
  {{- if eq .Values.kind "DaemonSet" }}
  internalTrafficPolicy: Local
  {{- end }}
  selector:
    {{- include "informerd.selector" . | nindent 4 }}
  ports:
    - {name: https, port: {{ .Values.service.port }}, targetPort: https}
