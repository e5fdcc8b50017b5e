{{- include "informerd.completeValues" . -}}
{{- if .Values.serviceMonitor.enabled }}
# A Service of its own, so that a load balancer for the API doesn't publish the metrics.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "informerd.name" . }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- set (include "informerd.labels" . | fromYaml) "app.kubernetes.io/component" "metrics" | toYaml | nindent 4 }}
spec:
  clusterIP: None
  selector:
    {{- include "informerd.selector" . | nindent 4 }}
  ports:
    - {name: admin, port: 8002, targetPort: admin}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "informerd.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "informerd.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  # The alerts expect job="informerd".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "informerd.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - {port: admin, path: /informerd/metrics, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}
