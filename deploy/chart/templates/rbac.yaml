{{- include "informerd.completeValues" . -}}
{{- if .Values.rbac.create }}
{{- $rules := include "informerd.cacheRules" . | fromYaml }}
{{- $_ := set $rules "" (concat (get $rules "") (include "informerd.clusterRules" . | fromYamlArray)) }}

{{- $name := include "informerd.clusterName" . | quote }}
{{- range $namespace, $own := $rules }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "informerd.labels" $ | nindent 4 }}
rules:
  {{- toYaml $own | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "informerd.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "informerd.account" $ | quote }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
