{{/* It leaves room for the suffixes of the Services and the Secret. */}}
{{- define "informerd.name" -}}
{{- $name := ternary .Release.Name (printf "%s-informerd" .Release.Name) (contains "informerd" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 55 | trimSuffix "-" -}}
{{- end -}}

{{- define "informerd.selector" -}}
app.kubernetes.io/name: informerd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "informerd.labels" -}}
{{- $own := dict "app.kubernetes.io/version" .Chart.AppVersion "app.kubernetes.io/managed-by" .Release.Service -}}
{{- merge (include "informerd.selector" . | fromYaml) $own .Values.commonLabels | toYaml -}}
{{- end -}}

{{- define "informerd.metadata" -}}
name: {{ include "informerd.name" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "informerd.labels" . | nindent 2 }}
{{- end -}}

{{/* For what is not in the release's namespace, since releases in two of them may have one name. */}}
{{- define "informerd.clusterName" -}}
{{ include "informerd.name" . }}.{{ .Release.Namespace }}
{{- end -}}

{{- define "informerd.account" -}}
{{- .Values.serviceAccount.name | default (include "informerd.name" .) -}}
{{- end -}}

{{- define "informerd.host" -}}
{{ include "informerd.name" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{/* Empty if the certificate comes from elsewhere. */}}
{{- define "informerd.isSelfSigned" -}}
{{- if not (or .Values.tls.secretName .Values.tls.certManager.issuerRef) }}true{{ end -}}
{{- end -}}

{{/* Empty if the chart can't tell clients whom to trust. */}}
{{- define "informerd.knowsAuthority" -}}
{{- if or .Values.tls.ca (include "informerd.isSelfSigned" .) }}true{{ end -}}
{{- end -}}

{{/* The Job's Secret and cert-manager's differ in name, so that neither overwrites the other. */}}
{{- define "informerd.tlsSecret" -}}
{{- $suffix := ternary "tls" "self-signed" (empty (include "informerd.isSelfSigned" .)) -}}
{{- .Values.tls.secretName | default (printf "%s-%s" (include "informerd.name" .) $suffix) -}}
{{- end -}}

{{- define "informerd.dnsNames" -}}
{{- $host := include "informerd.host" . -}}
{{- $own := list (trimSuffix ".svc" $host) $host (print $host ".cluster.local") -}}
{{- concat $own .Values.tls.dnsNames .Values.tls.certManager.dnsNames | uniq | toYaml -}}
{{- end -}}

{{- define "informerd.image" -}}
{{- with .Values.image -}}
{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ with .digest }}@{{ . }}{{ end }}
{{- end -}}
{{- end -}}

{{/*
The settings that informerd reads only when it starts. It reloads the others from the ConfigMap.
A key that this chart doesn't list counts as the first kind.
*/}}
{{- define "informerd.startConfig" -}}
{{- omit .Values.config
  "resources" "presets" "indexes" "namespaces" "onDemand" "idleTimeout"
  "memoryLimit" "history" "historySize" "maxConnections" "maxForwardedLists"
  "maxWatchesPerCaller" "maxForwardedPerCaller" "stallTimeout" "logLevel" "bypass"
  | toYaml -}}
{{- end -}}
