{{- include "informerd.completeValues" . -}}
{{- if .Values.routing.enabled }}
{{- $api := "" }}
{{- range list "admissionregistration.k8s.io/v1beta1" "admissionregistration.k8s.io/v1" }}
  {{- if $.Capabilities.APIVersions.Has (print . "/MutatingAdmissionPolicy") }}{{ $api = . }}{{ end }}
{{- end }}
{{- if not $api }}
  {{- fail "routing.enabled needs MutatingAdmissionPolicies, which Kubernetes has from 1.36. On 1.34 and 1.35, start kube-apiserver with --feature-gates=MutatingAdmissionPolicy=true and --runtime-config=admissionregistration.k8s.io/v1beta1=true, or use clientNamespaces in place of routing. `helm template` can't ask the cluster, so pass it --api-versions admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" }}
{{- end }}

{{- /* One name for all releases, so that Helm refuses a second: the label can lead to only one. */}}
{{- $name := "route.informerd.io" }}
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "informerd.labels" . | nindent 4 }}
spec:
  # The pod then goes direct.
  failurePolicy: Ignore
  # For the containers that webhooks add.
  reinvocationPolicy: IfNeeded
  # It holds nothing secret. With a ConfigMap, the apiserver would cache every ConfigMap, and would
  # stop following them for good once the policy is removed (kubernetes/kubernetes#130887).
  paramKind: {apiVersion: v1, kind: Secret}
  matchConstraints:
    namespaceSelector:
      matchLabels: {informerd.io/route: "true"}
    objectSelector:
      matchExpressions: [{key: informerd.io/route, operator: NotIn, values: ["false"]}]
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  matchConditions:
    - name: has-cluster-dns
      expression: >-
        object.spec.dnsPolicy == 'ClusterFirstWithHostNet'
        || object.spec.dnsPolicy == 'ClusterFirst' && !object.spec.?hostNetwork.orValue(false)
    # musl doesn't try the search path for a name that has as many dots as ndots.
    - name: searches-for-the-service
      expression: >-
        !object.spec.?dnsConfig.?options.orValue([]).exists(option,
          option.?name.orValue('') == 'ndots' && option.?value.orValue('') in ['0', '1', '2'])
    # Windows takes any name with a dot for a whole one.
    - name: is-not-windows
      expression: >-
        object.spec.?os.?name.orValue('') != 'windows'
        && object.spec.?nodeSelector[?'kubernetes.io/os'].orValue('') != 'windows'
    # informerd itself may need such a pod, for its network or its disk.
    - name: is-not-critical
      expression: "!object.spec.?priorityClassName.orValue('').startsWith('system-')"
  variables:
    - name: field
      expression: "\"metadata.annotations['informerd.io/ca-bundle']\""
    - name: path
      expression: "'/var/run/secrets/kubernetes.io/serviceaccount'"
    # For each volume, the indexes of the sources that put the cluster's authority in that path.
    - name: authorities
      expression: >-
        object.spec.?volumes.orValue([]).map(volume,
          volume.?projected.?sources.orValue([]).transformList(index, source,
            source.?configMap.?name.orValue('') == 'kube-root-ca.crt'
              && source.configMap.?items.orValue([]).all(item, item.path == 'ca.crt')
              && (object.spec.?initContainers.orValue([]) + object.spec.containers).exists(container,
                container.?volumeMounts.orValue([]).exists(mount,
                  mount.name == volume.name && mount.mountPath == variables.path)),
            index))
    # The names of those volumes, and of the ones that already have the bundle in its place.
    - name: volumes
      expression: >-
        object.spec.?volumes.orValue([]).transformList(index, volume,
          size(variables.authorities[index]) > 0
            || volume.?projected.?sources.orValue([]).exists(source,
              source.?downwardAPI.?items.orValue([]).exists(item,
                item.?fieldRef.?fieldPath.orValue('') == variables.field)),
          volume.name)
    # The containers that take their credentials from such a volume, and choose no way of their own.
    - name: containers
      expression: >-
        {{- range $index, $list := list "initContainers" "containers" }}
        {{ if $index }}+ {{ end }}object.spec.?{{ $list }}.orValue([]).transformList(index, container,
          container.?volumeMounts.orValue([]).exists(mount,
            mount.mountPath == variables.path && mount.name in variables.volumes)
          && !container.?env.orValue([]).exists(variable,
            variable.name in ['KUBERNETES_SERVICE_HOST', 'KUBERNETES_SERVICE_PORT', 'HTTPS_PROXY', 'https_proxy']),
          {'env': dyn('/spec/{{ $list }}/' + string(index) + '/env'), 'hasEnv': dyn(has(container.env))})
        {{- end }}
    # A copy of a routed pod has no container left to change, and may have lost the annotation.
    - name: isRouted
      expression: >-
        size(variables.containers) > 0
        || size(variables.volumes) > size(variables.authorities.filter(indexes, size(indexes) > 0))
  # A single patch, which applies whole or not at all.
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          !variables.isRouted ? [] :
          (has(object.metadata.labels) ? [] : [JSONPatch{op: 'add', path: '/metadata/labels', value: {}}])
          + (has(object.metadata.annotations) ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}])
          + [
            JSONPatch{op: 'add', path: '/metadata/labels/informerd.io~1routed', value: 'true'},
            JSONPatch{op: 'add', path: '/metadata/annotations/informerd.io~1ca-bundle',
              value: params.metadata.annotations['informerd.io/ca-bundle']}
          ]
          + variables.authorities.transformList(volume, sources, size(sources) > 0, JSONPatch{
            op: 'replace',
            path: '/spec/volumes/' + string(volume) + '/projected/sources/' + string(sources[0]),
            value: {'downwardAPI': {'items': [{'path': dyn('ca.crt'), 'fieldRef': dyn({'fieldPath': variables.field})}]}}
          })
          + variables.containers.map(it, !it.hasEnv, JSONPatch{op: 'add', path: it.env, value: []})
          {{- range $variable, $value := dict "HOST" (include "informerd.host" .) "PORT" (int .Values.service.port) }}
          + variables.containers.map(it, JSONPatch{op: 'add', path: it.env + '/0',
            value: {'name': 'KUBERNETES_SERVICE_{{ $variable }}', 'value': '{{ $value }}'}})
          {{- end }}
---
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "informerd.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  paramRef:
    name: {{ include "informerd.bundleSecret" . | quote }}
    namespace: {{ quote .Release.Namespace }}
    parameterNotFoundAction: Allow
{{- end }}
