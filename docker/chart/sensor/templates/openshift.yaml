{{- if .Values.openshift }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "sensor.metadata" . | nindent 2 }}
rules:
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [privileged]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "sensor.metadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "sensor.name" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "sensor.name" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
