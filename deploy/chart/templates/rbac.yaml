{{- if .Values.rbac.create }}
{{- $config := .Values.config }}

{{- /* The rules of each namespace, and under "" those of the whole cluster. */}}
{{- $rules := dict "" list }}
{{- $types := $config.resources | default list }}
{{- range $type := $types }}
  {{- if kindIs "string" $type }}{{ $type = dict "name" $type }}{{ end }}
  {{- $parts := splitList "." $type.name }}
  {{- $group := regexReplaceAll "^v[0-9]+((alpha|beta)[0-9]+)?\\." (rest $parts | join ".") "" }}
  {{- $rule := dict "apiGroups" (list $group) "resources" (list (first $parts)) "verbs" (list "list" "watch") }}
  {{- $namespaces := $type.namespaces | default $config.namespaces }}
  {{- if or (not $namespaces) (has $type.name (list "namespaces" "nodes" "persistentvolumes")) }}
    {{- $namespaces = list "" }}
  {{- end }}
  {{- range $namespaces }}
    {{- $_ := set $rules . (append (get $rules . | default list) $rule) }}
  {{- end }}
{{- end }}
{{- $_ := set $rules "" (concat (get $rules "") (include "informerd.clusterRules" . | fromYamlArray)) }}

{{- /* With the namespace, since releases in two of them may have one name. */}}
{{- $name := printf "%s.%s" (include "informerd.name" .) .Release.Namespace }}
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
    name: {{ include "informerd.account" $ }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
