apiVersion: v1
kind: Namespace
metadata:
  name: sensor
  labels:
    # The only level that allows host paths and the sensor's capabilities. No container here is `privileged`.
    pod-security.kubernetes.io/enforce: privileged
