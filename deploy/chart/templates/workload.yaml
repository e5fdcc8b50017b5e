{{- $perNode := eq .Values.kind "DaemonSet" -}}
apiVersion: apps/v1
kind: {{ .Values.kind }}
metadata:
  {{- include "informerd.metadata" . | nindent 2 }}
spec:
  {{- if not $perNode }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  # An instance stops only once its successor is warm.
  {{ ternary "updateStrategy" "strategy" $perNode }}:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "informerd.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "informerd.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        # informerd reads its configuration only when it starts.
        checksum/config: {{ toYaml .Values.config | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "informerd.account" . }}
      automountServiceAccountToken: true
      # A Service called informerd would add INFORMERD_* variables.
      enableServiceLinks: false
      # The drain takes up to 15 s.
      terminationGracePeriodSeconds: {{ add .Values.preStopSeconds 20 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: informerd
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve]
          # Variables in place of flags, so that `informerd check` in this container sees them.
          env:
            - {name: INFORMERD_CONFIG, value: /etc/informerd/config/config.yaml}
            - {name: INFORMERD_AUTH, value: caller}
            - {name: INFORMERD_LISTEN, value: "{{ .Values.bindAddress }}:8443"}
            - {name: INFORMERD_ADMIN_LISTEN, value: "{{ .Values.bindAddress }}:8002"}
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
          ports:
            - {name: https, containerPort: 8443}
            - {name: admin, containerPort: 8002}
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
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/informerd/config, readOnly: true}
            - {name: tls, mountPath: /etc/informerd/tls, readOnly: true}
            {{- if .Values.tls.clientCAConfigMap }}
            - {name: client-ca, mountPath: /etc/informerd/client-ca, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "informerd.name" . }}}
        - name: tls
          secret: {secretName: {{ include "informerd.tlsSecret" . }}}
        {{- with .Values.tls.clientCAConfigMap }}
        - name: client-ca
          configMap: {name: {{ . }}}
        {{- end }}
      {{- if not $perNode }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "informerd.selector" . | nindent 14 }}
      {{- end }}
      {{- $placement := pick .Values "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- range $key, $value := set $placement "imagePullSecrets" .Values.image.pullSecrets }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
