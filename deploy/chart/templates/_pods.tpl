{{/* What the instances' pods and the Jobs' pods have in common. */}}

{{/* These pods must reach the apiserver itself, even in a namespace that is routed. */}}
{{- define "informerd.podLabels" -}}
{{- merge (dict "informerd.io/route" "false") (include "informerd.labels" . | fromYaml) .Values.podLabels | toYaml -}}
{{- end -}}

{{- define "informerd.podSecurity" -}}
{{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") -}}
{{- mergeOverwrite $restricted .Values.podSecurityContext | toYaml -}}
{{- end -}}

{{- define "informerd.containerSecurity" -}}
{{- $restricted := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) -}}
{{- mergeOverwrite $restricted .Values.securityContext | toYaml -}}
{{- end -}}

{{- define "informerd.placement" -}}
{{- $placement := pick .Values "priorityClassName" "nodeSelector" "tolerations" }}
{{- $pullSecrets := concat .Values.image.pullSecrets .Values.imagePullSecrets }}
{{- range $key, $value := set $placement "imagePullSecrets" $pullSecrets }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end -}}
