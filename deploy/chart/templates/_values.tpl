{{/*
Gives each blank or missing value its default, in place. Helm has no step that comes before all
templates, so each begins with this.
*/}}
{{- define "informerd.completeValues" -}}
{{- include "informerd.dropBlanks" .Values }}
{{- $defaults := .Files.Get "files/defaults.yaml" | fromYaml }}
{{- include "informerd.addMissing" (list .Values $defaults) }}
{{- end -}}

{{- define "informerd.dropBlanks" -}}
{{- if kindIs "map" . }}
  {{- range $key, $value := . }}
    {{- if kindIs "invalid" $value }}
      {{- $_ := unset $ $key }}
    {{- else if ne $key "global" }}
      {{- include "informerd.dropBlanks" $value }}
    {{- end }}
  {{- end }}
{{- else if kindIs "slice" . }}
  {{- range . }}{{ with . }}{{ include "informerd.dropBlanks" . }}{{ end }}{{ end }}
{{- end }}
{{- end -}}

{{/* Within `config` and `resources`, null is how Helm's users remove one of the chart's settings. */}}
{{- define "informerd.addMissing" -}}
{{- $values := first . }}
{{- range $key, $default := last . }}
  {{- if not (hasKey $values $key) }}
    {{- $_ := set $values $key $default }}
  {{- else if and (kindIs "map" $default) (not (has $key (list "config" "resources"))) }}
    {{- include "informerd.addMissing" (list (get $values $key) $default) }}
  {{- end }}
{{- end }}
{{- end -}}
