{{- include "informerd.completeValues" . -}}
{{- with .Values.tls.certManager }}
{{- if .issuerRef }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "informerd.metadata" $ | nindent 2 }}
spec:
  secretName: {{ include "informerd.tlsSecret" $ | quote }}
  issuerRef:
    {{- toYaml .issuerRef | nindent 4 }}
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  usages: [digital signature, server auth]
  dnsNames:
    {{- include "informerd.dnsNames" $ | nindent 4 }}
{{- end }}
{{- end }}
