{{/*
The group and plural of the type `name`, which is spelled as for kubectl. `known` is files/types.yaml.
*/}}
{{- define "informerd.type" -}}
{{- $parts := .name | trim | lower | splitList "." }}
{{- $name := first $parts }}
{{- $isQualified := gt (len $parts) 1 }}
{{- $group := regexReplaceAll "^v[0-9]+((alpha|beta)[0-9]+)?\\." (rest $parts | join ".") "" }}

{{- /* The core group sorts first, and so has `events`, as it does for kubectl. */}}
{{- $found := list }}
{{- range $candidate, $types := ternary (pick .known $group) .known $isQualified }}
  {{- range $plural, $type := $types }}
    {{- if and $type.names (has $name (append $type.names $plural)) }}
      {{- $found = append $found (dict "group" $candidate "plural" $plural) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- if not (or $found (and $group (regexMatch "^(\\*|[a-z0-9-]+)$" $name))) }}
  {{- fail (printf "config: %q is not a built-in type. Write a custom type as PLURAL.GROUP, such as certificates.cert-manager.io, or a whole group as *.GROUP; `kubectl api-resources -o name` lists the names" .name) }}
{{- end }}
{{- first $found | default (dict "group" $group "plural" $name) | toYaml }}
{{- end -}}

{{/* The entries of config.resources, and those that the presets and the indexes add. */}}
{{- define "informerd.entries" -}}
{{- $config := .Values.config }}
{{- $entries := $config.resources | default list }}
{{- range $config.presets }}
  {{- range $path, $_ := $.Files.Glob (eq . "all" | ternary "files/presets/*.yaml" (printf "files/presets/{%s,programs/%s}.yaml" . .)) }}
    {{- $entries = concat $entries ($.Files.Get $path | fromYamlArray) }}
  {{- end }}
{{- end }}
{{- range $config.indexes }}
  {{- $entries = append $entries (dict "name" (splitList ":" . | first) "isIndex" true) }}
{{- end }}
{{- toYaml $entries }}
{{- end -}}

{{/* The rules for the cached types: those of each namespace, and under "" those of the cluster. */}}
{{- define "informerd.cacheRules" -}}
{{- $known := .Files.Get "files/types.yaml" | fromYaml }}

{{- /* As in informerd, the first entry that narrows a type decides on its namespaces. */}}
{{- $types := dict }}
{{- range $entry := include "informerd.entries" . | fromYamlArray }}
  {{- if kindIs "string" $entry }}{{ $entry = dict "name" $entry }}{{ end }}
  {{- $type := include "informerd.type" (dict "name" $entry.name "known" $known) | fromYaml }}
  {{- $key := print $type.group "/" $type.plural }}
  {{- $earlier := get $types $key | default dict }}
  {{- $holdsSecrets := has $type.plural (list "secrets" "federatedsecrets" "federatedsecretoverrides") }}
  {{- if not (or $earlier.namespaces $earlier.labelSelector $earlier.fieldSelector (and $entry.isIndex $holdsSecrets)) }}
    {{- $_ := set $types $key (merge $type $entry) }}
  {{- end }}
{{- end }}

{{- /* A role can't allow all but Secrets, so config.onDemand gets each other built-in type by name. */}}
{{- if .Values.config.onDemand }}
  {{- range $group, $members := $known }}
    {{- range $plural, $member := omit $members "secrets" }}
      {{- $key := print $group "/" $plural }}
      {{- if and $member.names (not (hasKey $types $key)) }}
        {{- $_ := set $types $key (dict "group" $group "plural" $plural) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{- $rules := dict "" list }}
{{- range $type := $types }}
  {{- $group := get $known $type.group | default dict }}
  {{- $namespaces := $type.namespaces | default $.Values.config.namespaces }}
  {{- if dig $type.plural "clusterScoped" false $group }}{{ $namespaces = list }}{{ end }}

  {{- $resources := dict }}
  {{- range $namespaces | default (list "") }}
    {{- $_ := set $resources . (list $type.plural) }}
  {{- end }}
  {{- /* A wildcard in a Role doesn't reach the group's cluster-scoped types. */}}
  {{- if and $namespaces (eq $type.plural "*") }}
    {{- range $plural, $member := $group }}
      {{- if $member.clusterScoped }}
        {{- $_ := set $resources "" (append (get $resources "" | default list) $plural) }}
      {{- end }}
    {{- end }}
  {{- end }}

  {{- range $namespace, $plurals := $resources }}
    {{- $rule := dict "apiGroups" (list $type.group) "resources" $plurals "verbs" (list "list" "watch") }}
    {{- $_ := set $rules $namespace (append (get $rules $namespace | default list) $rule) }}
  {{- end }}
{{- end }}
{{- toYaml $rules }}
{{- end -}}
