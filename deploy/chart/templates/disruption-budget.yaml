{{- include "informerd.completeValues" . -}}
{{- if and .Values.podDisruptionBudget.enabled (ne .Values.kind "DaemonSet") }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "informerd.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  # An instance that never got warm serves nobody, and must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "informerd.selector" . | nindent 6 }}
{{- end }}
