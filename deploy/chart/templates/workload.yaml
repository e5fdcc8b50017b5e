{{- include "informerd.completeValues" . -}}
{{- $perNode := eq .Values.kind "DaemonSet" -}}
{{- $isStateful := eq .Values.kind "StatefulSet" -}}
{{- $ports := .Values.containerPorts -}}
{{- $cacheVolume := .Values.cacheVolume -}}
{{- $ownClaims := and $isStateful (not $cacheVolume) -}}
{{- if and .Values.config.cacheDir (not $cacheVolume) (not $ownClaims) }}{{ $cacheVolume = dict "emptyDir" dict }}{{ end -}}
{{- $cacheDir := "" -}}
{{- if or $cacheVolume $ownClaims }}{{ $cacheDir = .Values.config.cacheDir | default "/var/cache/informerd" }}{{ end -}}
{{- with .Values.config.record -}}
{{- if not (or $.Values.extraVolumeMounts (and $cacheDir (hasPrefix $cacheDir .))) -}}
{{- fail "config.record needs a volume: set kind=StatefulSet and config.record=/var/cache/informerd/record, and leave cacheClaim.size room for both" -}}
{{- end -}}
{{- end -}}

{{- $podSecurity := include "informerd.podSecurity" . | fromYaml -}}
{{- if or $ownClaims $cacheVolume.persistentVolumeClaim $cacheVolume.ephemeral -}}
{{- /* A new disk belongs to root. */ -}}
{{- $podSecurity = mergeOverwrite (dict "fsGroup" 65532 "fsGroupChangePolicy" "OnRootMismatch") $podSecurity -}}
{{- end -}}

apiVersion: apps/v1
kind: {{ .Values.kind }}
metadata:
  {{- include "informerd.metadata" . | nindent 2 }}
spec:
  {{- if not (or $perNode .Values.autoscaling.enabled) }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  {{- if $isStateful }}
  serviceName: {{ include "informerd.name" . | quote }}
  # Replicas share nothing, so they start together. A rollout still replaces one at a time.
  podManagementPolicy: Parallel
  {{- if $ownClaims }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: cache}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: {{ quote .Values.cacheClaim.size }}}
        {{- with .Values.cacheClaim.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
  {{- end }}
  {{- else }}
  {{ ternary "updateStrategy" "strategy" $perNode }}:
    type: RollingUpdate
    {{- if or .Values.hostNetwork $cacheVolume.hostPath $cacheVolume.persistentVolumeClaim }}
    # An instance's successor needs its ports or its directory.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    # An instance stops only once its successor is warm.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "informerd.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "informerd.podLabels" . | nindent 8 }}
      annotations:
        checksum/config: {{ include "informerd.startConfig" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "informerd.account" . | quote }}
      automountServiceAccountToken: true
      # A Service called informerd would add INFORMERD_* variables.
      enableServiceLinks: false
      # The drain takes up to 15 s, and saving the caches up to 14 s more.
      terminationGracePeriodSeconds: {{ add .Values.preStopSeconds (ternary 20 35 (empty $cacheDir)) }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      securityContext:
        {{- toYaml $podSecurity | nindent 8 }}
      containers:
        - name: informerd
          image: {{ include "informerd.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve]
          # Variables in place of flags, so that `informerd check` in this container sees them.
          env:
            - {name: INFORMERD_CONFIG, value: /etc/informerd/config/config.yaml}
            - {name: INFORMERD_AUTH, value: caller}
            - {name: INFORMERD_LISTEN, value: "{{ .Values.bindAddress }}:{{ $ports.https }}"}
            - {name: INFORMERD_ADMIN_LISTEN, value: "{{ .Values.bindAddress }}:{{ $ports.admin }}"}
            - {name: INFORMERD_TLS_CERT, value: /etc/informerd/tls/tls.crt}
            - {name: INFORMERD_TLS_KEY, value: /etc/informerd/tls/tls.key}
            {{- if .Values.tls.clientCAConfigMap }}
            - {name: INFORMERD_CLIENT_CA, value: /etc/informerd/client-ca/ca.crt}
            {{- end }}
            {{- if $perNode }}
            - name: INFORMERD_NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            {{- end }}
            {{- if $cacheDir }}
            - {name: INFORMERD_CACHE_DIR, value: {{ quote $cacheDir }}}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: https, containerPort: {{ $ports.https }}}
            - {name: admin, containerPort: {{ $ports.admin }}}
          {{- if $cacheDir }}
          # An instance waits up to a minute for its predecessor to leave the directory.
          startupProbe:
            httpGet: {path: /informerd/livez, port: admin}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 90
          {{- end }}
          readinessProbe:
            httpGet: {path: /informerd/readyz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /informerd/livez, port: admin}
            timeoutSeconds: 5
          lifecycle:
            preStop:
              sleep: {seconds: {{ .Values.preStopSeconds }}}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- include "informerd.containerSecurity" . | nindent 12 }}
          volumeMounts:
            # Without subPath, which would hide the changes that informerd reloads.
            - {name: config, mountPath: /etc/informerd/config, readOnly: true}
            - {name: tls, mountPath: /etc/informerd/tls, readOnly: true}
            {{- if .Values.tls.clientCAConfigMap }}
            - {name: client-ca, mountPath: /etc/informerd/client-ca, readOnly: true}
            {{- end }}
            {{- if $cacheDir }}
            - {name: cache, mountPath: {{ quote $cacheDir }}}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "informerd.name" . | quote }}}
        - name: tls
          secret:
            secretName: {{ include "informerd.tlsSecret" . | quote }}
            # Not the authority's key.
            items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
        {{- with .Values.tls.clientCAConfigMap }}
        - name: client-ca
          configMap: {name: {{ quote . }}}
        {{- end }}
        {{- with $cacheVolume }}
        - name: cache
          {{- toYaml . | nindent 10 }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- if not $perNode }}
      topologySpreadConstraints:
        {{- $byNode := dict "topologyKey" "kubernetes.io/hostname" "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway" }}
        {{- $ownPods := dict "matchLabels" (include "informerd.selector" . | fromYaml) }}
        {{- range .Values.topologySpreadConstraints | default (list $byNode) }}
        {{- set (deepCopy .) "labelSelector" (.labelSelector | default $ownPods) | list | toYaml | nindent 8 }}
        {{- end }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- include "informerd.placement" . | trim | nindent 6 }}
