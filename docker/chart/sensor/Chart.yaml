apiVersion: v2
name: sensor
description: Hardware counters and energy per container, from one sensor on each node
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
annotations:
  licenses: BSD-3-Clause
