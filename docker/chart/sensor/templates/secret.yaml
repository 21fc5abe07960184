{{- $uris := dict }}
{{- range $name, $output := include "sensor.outputs" . | fromJson }}
{{- if and (eq $output.type "mongodb") $output.uri }}
{{- $_ := set $uris $name (b64enc $output.uri) }}
{{- end }}
{{- end }}
{{- if $uris }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "sensor.metadata" . | nindent 2 }}
data:
  {{- toYaml $uris | nindent 2 }}
{{- end }}
