{{/*
The spec of a Job that runs one command of informerd. It takes:
  root     the chart's context
  args     the command
  account  the service account, if it needs the cluster
  env      variables
  files    texts by name, which appear in /etc/informerd
  volume   or else the source of a volume to mount there
*/}}
{{- define "informerd.jobSpec" -}}
{{- $values := .root.Values }}
{{- $annotations := deepCopy $values.jobs.podAnnotations }}
{{- $volume := .volume }}
{{- /* Annotations carry the files, since a hook runs before the release's ConfigMaps are written. */}}
{{- with .files }}
  {{- $items := list }}
  {{- range $name, $text := . }}
    {{- $key := print "informerd.io/" $name }}
    {{- $_ := set $annotations $key $text }}
    {{- $items = append $items (dict "path" $name "fieldRef" (dict "fieldPath" (printf "metadata.annotations['%s']" $key))) }}
  {{- end }}
  {{- $volume = dict "downwardAPI" (dict "items" $items) }}
{{- end -}}
backoffLimit: {{ ternary 0 2 (empty .account) }}
# Less than Helm waits, so that a pod which can't start leaves a failed Job.
activeDeadlineSeconds: 280
template:
  metadata:
    labels:
      {{- /* With another name, or the Service would send it clients. */}}
      {{- $own := dict "app.kubernetes.io/name" "informerd-job" "informerd.io/route" "false" }}
      {{- merge $own (include "informerd.labels" .root | fromYaml) $values.jobs.podLabels | toYaml | nindent 6 }}
    annotations:
      {{- toYaml $annotations | nindent 6 }}
  spec:
    restartPolicy: Never
    {{- with .account | default (include "informerd.givenAccount" .root) }}
    serviceAccountName: {{ quote . }}
    {{- end }}
    automountServiceAccountToken: {{ not (empty .account) }}
    enableServiceLinks: false
    securityContext:
      {{- include "informerd.podSecurity" .root | nindent 6 }}
    containers:
      - name: informerd
        image: {{ include "informerd.image" .root | quote }}
        imagePullPolicy: {{ $values.image.pullPolicy }}
        args:
          {{- toYaml .args | nindent 10 }}
        {{- with .env }}
        env:
          {{- toYaml . | nindent 10 }}
        {{- end }}
        terminationMessagePolicy: FallbackToLogsOnError
        resources:
          requests: {cpu: 10m, memory: 64Mi}
          limits: {cpu: 500m, memory: 64Mi}
        securityContext:
          {{- include "informerd.containerSecurity" .root | nindent 10 }}
        {{- with $volume }}
        volumeMounts:
          - {name: files, mountPath: /etc/informerd, readOnly: true}
    volumes:
      - name: files
        {{- toYaml . | nindent 8 }}
        {{- end }}
    {{- /* Not the affinity to other pods, by which the instances may keep this one off every node. */}}
    {{- with pick $values.affinity "nodeAffinity" }}
    affinity:
      {{- toYaml . | nindent 6 }}
    {{- end }}
    {{- include "informerd.placement" .root | trim | nindent 4 }}
{{- end -}}

{{/* The metadata of a hook. It takes root, name, events and weight, and may take a namespace. */}}
{{- define "informerd.hookMetadata" -}}
name: {{ quote .name }}
namespace: {{ .namespace | default .root.Release.Namespace | quote }}
labels:
  {{- include "informerd.labels" .root | nindent 2 }}
annotations:
  helm.sh/hook: {{ .events }}
  helm.sh/hook-weight: {{ quote .weight }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
  helm.sh/hook-output-log-policy: hook-failed
{{- end -}}

{{/* How every run of `informerd provision` begins. */}}
{{- define "informerd.provisionArgs" -}}
- provision
- --namespace={{ .Release.Namespace }}
- --label=informerd.io/release-namespace={{ .Release.Namespace }}
{{- range $key, $value := merge (include "informerd.selector" . | fromYaml) .Values.commonLabels }}
- {{ printf "--label=%s=%s" $key $value | quote }}
{{- end }}
{{- /* Earlier charts rendered these objects, so Helm and Argo CD would take them for leftovers. */}}
- --annotation=helm.sh/resource-policy=keep
- --annotation=argocd.argoproj.io/sync-options=Prune=false
- --annotation=argocd.argoproj.io/compare-options=IgnoreExtraneous
{{- if .Values.routing.enabled }}
- --bundle={{ include "informerd.bundleSecret" . }}
{{- end }}
{{- end -}}

{{/* The operator's own service account, which exists before any hook and may hold the pull secrets. */}}
{{- define "informerd.givenAccount" -}}
{{- if not .Values.serviceAccount.create }}{{ include "informerd.account" . }}{{ end -}}
{{- end -}}

{{- define "informerd.bundleSecret" -}}
{{ include "informerd.name" . }}-routing
{{- end -}}
