{{/* The sensor's config, and what the pod needs for it. Lists and objects are returned as JSON. */}}

{{/* The enabled outputs, by name. */}}
{{- define "sensor.outputs" -}}
{{- $enabled := dict }}
{{- range $name, $output := .Values.outputs }}
{{- if and $output (dig "enabled" true $output) }}
{{- $_ := set $enabled $name (omit $output "enabled") }}
{{- end }}
{{- end }}
{{- toJson $enabled }}
{{- end }}

{{/* The variable that brings the URI of the output with this name. */}}
{{- define "sensor.uriVariable" -}}
{{ . | upper }}_URI
{{- end }}

{{/* The node's directories that the meters read. A feed's whole directory is mounted, so that its file may be replaced. */}}
{{- define "sensor.meterDirectories" -}}
{{- $directories := list }}
{{- if kindIs "slice" .Values.meters }}
{{- range .Values.meters }}
{{- if and (kindIs "map" .) .path }}
{{- $directories = append $directories (ternary (dir .path) (clean .path) (eq .type "feed")) }}
{{- end }}
{{- end }}
{{- end }}
{{- uniq $directories | toJson }}
{{- end }}

{{- define "sensor.config" -}}
{{- $outputs := list }}
{{- range $name, $output := include "sensor.outputs" . | fromJson }}
{{- if eq $output.type "mongodb" }}
{{- $_ := set $output "uri" (printf "${%s}" (include "sensor.uriVariable" $name)) }}
{{- else if and (has $output.type (list "csv" "vm_energy")) (not $output.directory) }}
{{- $_ := set $output "directory" (printf "/var/lib/sensor/%s" $name) }}
{{- end }}
{{- $outputs = append $outputs (omit $output "secret") }}
{{- end }}

{{- $http := dict "address" "${POD_IP}" "port" .Values.metrics.port }}
{{- with .Values.metrics.totalsBy }}{{ $_ := set $http "totals_by" . }}{{ end }}
{{- with .Values.metrics.kepler }}{{ $_ := set $http "kepler" . }}{{ end }}

{{- $config := dict
    "name" "${NODE_NAME}"
    "frequency" .Values.period
    "backend" .Values.backend
    "sysfs_root" "/host/sys"
    "model_state" "/var/lib/sensor/model.json"
    "control" true
    "http" $http
    "outputs" (default (list (dict "type" "null")) $outputs) }}
{{- with .Values.select }}{{ $_ := set $config "select" (deepCopy .) }}{{ end }}
{{- if .Values.watchPods }}
{{- $_ := set $config "kubernetes" (dict "watch_pods" true "node_name" "${NODE_NAME}") }}
{{- else if contains "\"annotation_" (toJson .Values.select) }}
{{- fail "select names an annotation, which only watchPods brings; turn that on, or change select" }}
{{- end }}
{{- if kindIs "slice" .Values.meters }}
{{- $meters := deepCopy .Values.meters }}
{{- range $meters }}
{{- if and (kindIs "map" .) .path }}{{ $_ := set . "path" (printf "/host/meters%s" .path) }}{{ end }}
{{- end }}
{{- $_ := set $config "meters" $meters }}
{{- end }}
{{- mergeOverwrite $config (deepCopy .Values.config) | toPrettyJson }}
{{- end }}

{{/* Changes when the pods must be replaced. They reload the keys that are left out here. */}}
{{- define "sensor.restartChecksum" -}}
{{- omit (include "sensor.config" . | fromJson) "rules" "rules_directory" "builtin_rules" "select" "rest_of_machine"
    "target_name" "report_labels" "report_annotations" | toJson | sha256sum }}
{{- end }}
