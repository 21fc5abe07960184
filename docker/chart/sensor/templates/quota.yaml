{{- if and .Values.priorityQuota .Values.priorityClassName }}
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "sensor.metadata" . | nindent 2 }}
spec:
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ quote .Values.priorityClassName }}]}
{{- end }}
