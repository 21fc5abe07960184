apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sensor.metadata" . | nindent 2 }}
data:
  config.json: |
    {{- include "sensor.config" . | nindent 4 }}
