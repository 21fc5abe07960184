{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "sensor.name" . }}-dashboard
  namespace: {{ .Values.dashboard.namespace | default .Release.Namespace | quote }}
  labels:
    {{- merge (include "sensor.labels" . | fromYaml) .Values.dashboard.labels | toYaml | nindent 4 }}
data:
  sensor.json: {{ .Files.Get "files/dashboard.json" | required "files/dashboard.json is missing" | quote }}
{{- end }}
