{{- /* tests/e2e/test_chart.py holds this to docker/kubernetes/base/daemonset.yaml, which gives the reasons. */}}
{{- $capabilities := .Values.capabilities }}
{{- if ne (.Values.config.backend | default .Values.backend) "perf" }}
{{- $capabilities = append $capabilities "BPF" }}
{{- end }}
{{- if .Values.gpus.drm }}
{{- $capabilities = concat $capabilities (list "SYS_PTRACE" "DAC_READ_SEARCH") }}
{{- end }}
{{- $meterDirectories := include "sensor.meterDirectories" . | fromJsonArray }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "sensor.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "sensor.selector" . | nindent 6 }}
  updateStrategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: {{ .Values.maxUnavailable }}
  template:
    metadata:
      labels:
        {{- merge (include "sensor.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        checksum/config: {{ include "sensor.restartChecksum" . | quote }}
        {{- if .Values.openshift }}
        openshift.io/required-scc: privileged
        {{- end }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "sensor.name" . }}
      {{- if not .Values.watchPods }}
      automountServiceAccountToken: false
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- if or .Values.gpus.nvidia .Values.gpus.drm }}
      hostPID: true
      {{- end }}
      {{- if and .Values.gpus.nvidia .Values.gpus.runtimeClassName }}
      runtimeClassName: {{ quote .Values.gpus.runtimeClassName }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $key, $value := pick .Values "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{ $key }}:
        {{- toYaml $value | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: sensor
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [-c, /etc/sensor/config.json]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            {{- range $name, $output := include "sensor.outputs" . | fromJson }}
            {{- if eq $output.type "mongodb" }}
            - name: {{ include "sensor.uriVariable" $name }}
              valueFrom:
                {{- if $output.uri }}
                secretKeyRef: {name: {{ include "sensor.name" $ }}, key: {{ quote $name }}}
                {{- else }}
                {{- $secret := required (printf "outputs.%s needs `secret` or `uri`" $name) $output.secret }}
                secretKeyRef: {name: {{ quote $secret.name }}, key: {{ $secret.key | default "uri" | quote }}}
                {{- end }}
            {{- end }}
            {{- end }}
            {{- if .Values.gpus.nvidia }}
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: {{ uniq $capabilities | toJson }}
            seccompProfile: {{ toJson .Values.seccompProfile }}
            {{- with .Values.seLinuxType }}
            seLinuxOptions: {type: {{ quote . }}}
            {{- end }}
            {{- if .Values.gpus.drm }}
            appArmorProfile: {type: Unconfined}
            {{- end }}
          volumeMounts:
            - {name: config, mountPath: /etc/sensor, readOnly: true}
            - {name: cgroup, mountPath: /sys/fs/cgroup, readOnly: true, recursiveReadOnly: IfPossible}
            - {name: sys-bus, mountPath: /host/sys/bus, readOnly: true}
            - {name: sys-class, mountPath: /host/sys/class, readOnly: true}
            - {name: sys-devices, mountPath: /host/sys/devices, readOnly: true}
            - {name: container-logs, mountPath: /var/log/containers, readOnly: true}
            - {name: pod-logs, mountPath: /var/log/pods, readOnly: true}
            - {name: spool, mountPath: /var/lib/sensor}
            - {name: run, mountPath: /run/sensor}
            {{- range $index, $directory := $meterDirectories }}
            - {name: meter-{{ $index }}, mountPath: {{ printf "/host/meters%s" $directory | quote }}, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ include "sensor.name" . }}}}
        - {name: cgroup, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        - {name: sys-bus, hostPath: {path: /sys/bus, type: Directory}}
        - {name: sys-class, hostPath: {path: /sys/class, type: Directory}}
        - {name: sys-devices, hostPath: {path: /sys/devices, type: Directory}}
        - {name: container-logs, hostPath: {path: /var/log/containers, type: Directory}}
        - {name: pod-logs, hostPath: {path: /var/log/pods, type: Directory}}
        - {name: spool, hostPath: {path: {{ quote .Values.stateDirectory }}, type: DirectoryOrCreate}}
        - {name: run, emptyDir: {}}
        {{- range $index, $directory := $meterDirectories }}
        - {name: meter-{{ $index }}, hostPath: {path: {{ quote $directory }}, type: Directory}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
