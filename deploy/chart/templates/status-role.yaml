{{- include "informerd.completeValues" . -}}
{{- if .Values.rbac.create }}
{{- $name := printf "%s.status" (include "informerd.clusterName" .) | quote }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "informerd.labels" . | nindent 4 }}
rules:
  - nonResourceURLs: [/informerd/, /informerd/status, /informerd/metrics, /informerd/contexts]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "informerd.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  # For `informerd status` in an instance's own pod.
  - {kind: ServiceAccount, name: {{ include "informerd.account" . | quote }}, namespace: {{ quote .Release.Namespace }}}
  {{- with .Values.rbac.statusReaders }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
