{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "sensor.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    {{- range list "files/recording-rules.yaml" "files/alerts.yaml" }}
    {{- ($.Files.Get . | fromYaml).groups | required (printf "%s has no groups" .) | toYaml | nindent 4 }}
    {{- end }}
{{- end }}
