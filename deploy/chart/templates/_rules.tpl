{{/* What informerd needs besides the types that it caches. */}}
{{- define "informerd.clusterRules" -}}
# For discovery, and for the Tables of custom types. To get one shows nothing that the list doesn't.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch]
- apiGroups: [apiregistration.k8s.io]
  resources: [apiservices]
  verbs: [list, watch]
{{- if .Values.config.serviceTopology }}
- apiGroups: [""]
  resources: [endpoints, nodes, services]
  verbs: [list, watch]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch]
- apiGroups: [apps.openyurt.io]
  resources: [nodepools]
  verbs: [list, watch]
{{- end }}
{{- with .Values.rbac.impersonate }}
{{- if .users }}
{{- range $resource, $names := dict "users" .users "groups" (append .groups "system:authenticated" | uniq) }}
- apiGroups: [""]
  resources: [{{ $resource }}]
  verbs: [impersonate]
  {{- if not (has "*" $names) }}
  resourceNames: {{ toJson $names }}
  {{- end }}
{{- end }}
{{- end }}
{{- if has "*" .users }}
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [impersonate]
- apiGroups: [authentication.k8s.io]
  resources: [uids, userextras/authentication.kubernetes.io/credential-id]
  verbs: [impersonate]
{{- end }}
{{- end }}
{{- with .Values.rbac.extraRules }}
{{ toYaml . }}
{{- end }}
{{- end -}}
