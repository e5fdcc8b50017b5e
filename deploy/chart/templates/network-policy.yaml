{{- include "informerd.completeValues" . -}}
{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "informerd.metadata" $ | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "informerd.selector" $ | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- range $port, $peers := dict "https" .clients "admin" .scrapers }}
    {{- /* A rule without peers would let everyone in. */}}
    {{- if $peers }}
    - ports: [{port: {{ $port }}}]
      from:
        {{- toYaml $peers | nindent 8 }}
    {{- end }}
    {{- end }}
{{- end }}
{{- end }}
