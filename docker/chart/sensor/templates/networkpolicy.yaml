{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "sensor.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "sensor.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  {{- /* A rule with no peers would admit everyone. */}}
  {{- with .Values.networkPolicy.from }}
  ingress:
    - ports: [{port: {{ $.Values.metrics.port }}, protocol: TCP}]
      from:
        {{- toYaml . | nindent 8 }}
  {{- end }}
{{- end }}
