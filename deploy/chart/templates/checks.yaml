{{- include "informerd.completeValues" . -}}
{{- /* Values that the schema could refuse but not explain. */ -}}
{{- with .Values -}}
{{- range $key, $_ := pick .config "adminListen" "auth" "clientCa" "listen" "nodeName" "tlsCert" "tlsKey" -}}
{{- fail (printf "the chart sets config.%s itself, so leave it out" $key) -}}
{{- end -}}
{{- range $key, $_ := pick .config "context" "contexts" "kubeconfig" "writeKubeconfig" -}}
{{- fail (printf "the chart serves the cluster that it runs in, so leave out config.%s" $key) -}}
{{- end -}}
{{- if and .config.serviceTopology (ne .kind "DaemonSet") -}}
{{- fail "config.serviceTopology serves one node's view, so it needs kind=DaemonSet" -}}
{{- end -}}
{{- if and .autoscaling.enabled (eq .kind "DaemonSet") -}}
{{- fail "autoscaling needs kind=Deployment or kind=StatefulSet" -}}
{{- end -}}
{{- if and .cacheVolume.persistentVolumeClaim (or (eq .kind "DaemonSet") .autoscaling.enabled (gt (int .replicas) 1)) -}}
{{- fail "instances can't share a directory, so cacheVolume.persistentVolumeClaim needs replicas=1 and no autoscaling. For a claim for each replica, set kind=StatefulSet in its place" -}}
{{- end -}}
{{- if and .cacheVolume.hostPath (ne .kind "DaemonSet") -}}
{{- fail "instances can't share a directory, so cacheVolume.hostPath needs kind=DaemonSet" -}}
{{- end -}}
{{- if and (or .clientNamespaces .routing.enabled) (not (include "informerd.knowsAuthority" $)) -}}
{{- fail "clientNamespaces and routing need the authority of your certificate: pass --set-file tls.ca=FILE" -}}
{{- end -}}
{{- if and .tls.ca (include "informerd.isSelfSigned" $) -}}
{{- fail "tls.ca is the authority of tls.secretName or tls.certManager, and neither is set" -}}
{{- end -}}
{{- if and .tls.ca (or (contains "PRIVATE KEY" .tls.ca) (not (contains "BEGIN CERTIFICATE" .tls.ca))) -}}
{{- fail "tls.ca must be certificates in PEM, without any key: pass --set-file tls.ca=FILE" -}}
{{- end -}}
{{- if and .rbac.create (ne (empty .tls.clientCAConfigMap) (empty .rbac.impersonate.users)) -}}
{{- fail "tls.clientCAConfigMap and rbac.impersonate.users need each other" -}}
{{- end -}}
{{- end -}}
