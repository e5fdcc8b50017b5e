{{- /* The self-signed certificate and what clients need, in one file since each genCA makes another. */}}
{{- $ca := .Values.tls.ca }}

{{- if include "informerd.isSelfSigned" . }}
{{- $secret := include "informerd.tlsSecret" . }}
{{- $existing := lookup "v1" "Secret" .Release.Namespace $secret }}
{{- $data := $existing.data | default dict }}
{{- $names := include "informerd.dnsNames" . | fromYamlArray }}
{{- $days := 3650 }}

{{- if not $data }}
  {{- $made := genCAWithKey "informerd-ca" $days (genPrivateKey "ecdsa") }}
  {{- $data = dict "ca.crt" (b64enc $made.Cert) "ca.key" (b64enc $made.Key) }}
{{- end }}
{{- /* Other names get a new certificate from the same authority, so clients go on trusting it. */}}
{{- if ne (dig "metadata" "annotations" "informerd/dns-names" "" $existing) (join "," $names) }}
  {{- $authority := buildCustomCert (get $data "ca.crt") (get $data "ca.key") }}
  {{- $made := genSignedCertWithKey "informerd" (list "127.0.0.1") $names $days $authority (genPrivateKey "ecdsa") }}
  {{- $data = merge (dict "tls.crt" (b64enc $made.Cert) "tls.key" (b64enc $made.Key)) $data }}
{{- end }}
{{- $ca = get $data "ca.crt" | b64dec }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $secret }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "informerd.labels" . | nindent 4 }}
  annotations:
    informerd/dns-names: {{ join "," $names | quote }}
type: kubernetes.io/tls
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}

{{- if $ca }}
{{- range $namespace := append (.Values.clientNamespaces | default list) .Release.Namespace | uniq }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "informerd.name" $ }}-client
  namespace: {{ quote $namespace }}
  labels:
    {{- include "informerd.labels" $ | nindent 4 }}
data:
  ca.crt: {{ quote $ca }}
  kubeconfig: |
    apiVersion: v1
    kind: Config
    current-context: informerd
    contexts:
      - name: informerd
        context: {cluster: informerd, user: pod, namespace: {{ quote $namespace }}}
    clusters:
      - name: informerd
        cluster:
          server: https://{{ include "informerd.host" $ }}:{{ $.Values.service.port }}
          certificate-authority-data: {{ b64enc $ca }}
    users:
      - name: pod
        user: {tokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token}
{{- end }}
{{- end }}
