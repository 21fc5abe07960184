apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "sensor.metadata" . | nindent 2 }}
{{- if .Values.watchPods }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "sensor.name" . }}
  labels:
    {{- include "sensor.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "sensor.name" . }}
  labels:
    {{- include "sensor.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "sensor.name" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "sensor.name" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
