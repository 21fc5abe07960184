apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: sensor
  labels:
    app.kubernetes.io/name: sensor
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: sensor
  updateStrategy:
    rollingUpdate:
      # Two sensors on a node would report all twice, and want the same spool.
      maxSurge: 0
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sensor
    spec:
      serviceAccountName: sensor
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: sensor
          image: sensor:0.1.0
          args: [-c, /etc/sensor/config.json]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            # Optional, so that a config without MongoDB needs no Secret.
            - name: MONGODB_URI
              valueFrom:
                secretKeyRef: {name: sensor-mongodb, key: uri, optional: true}
          ports:
            - {name: metrics, containerPort: 9779}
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
          # Counters are kernel memory, and count against the limit: see "Sizing" in docs/kubernetes.md.
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {cpu: "1", memory: 512Mi}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            # Kubernetes gives added capabilities to user 0 only, who also owns the spool and powercap's files.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # The seccomp profile of CRI-O 1.31 to 1.35.0 allows perf_event_open only to a container with both. The
              # sensor gives up SYS_ADMIN as it starts, unless the kernel refuses to count without it.
              add: [PERFMON, SYS_ADMIN]
            seccompProfile: {type: RuntimeDefault}
            # SELinux's usual type for containers may neither open counters nor use the host's directories.
            seLinuxOptions: {type: spc_t}
          volumeMounts:
            - {name: config, mountPath: /etc/sensor, readOnly: true}
            - {name: cgroup, mountPath: /sys/fs/cgroup, readOnly: true, recursiveReadOnly: IfPossible}
            # Runtimes hide powercap in a container's own /sys. All of the host's would bring writable mounts along.
            - {name: sys-bus, mountPath: /host/sys/bus, readOnly: true}
            - {name: sys-class, mountPath: /host/sys/class, readOnly: true}
            - {name: sys-devices, mountPath: /host/sys/devices, readOnly: true}
            # Only the names of the files are read.
            - {name: container-logs, mountPath: /var/log/containers, readOnly: true}
            - {name: pod-logs, mountPath: /var/log/pods, readOnly: true}
            - {name: spool, mountPath: /var/lib/sensor}
            # For the socket of `sensor status`.
            - {name: run, mountPath: /run/sensor}
      volumes:
        - {name: config, configMap: {name: sensor}}
        - {name: cgroup, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        - {name: sys-bus, hostPath: {path: /sys/bus, type: Directory}}
        - {name: sys-class, hostPath: {path: /sys/class, type: Directory}}
        - {name: sys-devices, hostPath: {path: /sys/devices, type: Directory}}
        - {name: container-logs, hostPath: {path: /var/log/containers, type: Directory}}
        - {name: pod-logs, hostPath: {path: /var/log/pods, type: Directory}}
        - {name: spool, hostPath: {path: /var/lib/sensor, type: DirectoryOrCreate}}
        - {name: run, emptyDir: {}}
