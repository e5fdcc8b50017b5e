{{/* It leaves room for the suffixes of the Services and the Secret. */}}
{{- define "informerd.name" -}}
{{- $name := ternary .Release.Name (printf "%s-informerd" .Release.Name) (contains "informerd" .Release.Name) -}}
{{- $name | trunc 55 | trimSuffix "-" -}}
{{- end -}}

{{- define "informerd.selector" -}}
app.kubernetes.io/name: informerd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "informerd.labels" -}}
{{ include "informerd.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "informerd.metadata" -}}
name: {{ include "informerd.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "informerd.labels" . | nindent 2 }}
{{- end -}}

{{- define "informerd.account" -}}
{{- .Values.serviceAccount.name | default (include "informerd.name" .) -}}
{{- end -}}

{{- define "informerd.tlsSecret" -}}
{{- .Values.tls.secretName | default (printf "%s-tls" (include "informerd.name" .)) -}}
{{- end -}}
