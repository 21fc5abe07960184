{{/* The names and labels of the release's objects. */}}

{{- define "sensor.name" -}}
{{ ternary .Release.Name (printf "%s-sensor" .Release.Name) (contains "sensor" .Release.Name) }}
{{- end }}

{{/* scripts/capture finds the daemons by the first. */}}
{{- define "sensor.selector" -}}
app.kubernetes.io/name: sensor
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "sensor.labels" -}}
{{ include "sensor.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "sensor.metadata" -}}
name: {{ include "sensor.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "sensor.labels" . | nindent 2 }}
{{- end }}
