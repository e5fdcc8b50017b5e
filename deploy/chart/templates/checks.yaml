{{- /* Values that are wrong only together, which the schema could refuse but not explain. */ -}}
{{- with .Values -}}
{{- if not (or .tls.secretName .tls.certManager.issuerRef) -}}
{{- fail "informerd needs a certificate: set tls.secretName or tls.certManager.issuerRef" -}}
{{- end -}}
{{- if and .config.serviceTopology (ne .kind "DaemonSet") -}}
{{- fail "config.serviceTopology serves one node's view, so it needs kind=DaemonSet" -}}
{{- end -}}
{{- if and .rbac.create (not .rbac.extraRules) (or .config.presets .config.indexes) -}}
{{- fail "the role is made from config.resources alone: for config.presets or config.indexes, put the rules that `informerd rbac` prints in rbac.extraRules" -}}
{{- end -}}
{{- if and .rbac.create (ne (empty .tls.clientCAConfigMap) (empty .rbac.impersonate.users)) -}}
{{- fail "tls.clientCAConfigMap and rbac.impersonate.users need each other" -}}
{{- end -}}
{{- end -}}
