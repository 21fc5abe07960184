# For nodes where CAP_PERFMON is enough: containerd or CRI-O 1.35.1 and later, Linux 5.8 and later, and
# kernel.perf_event_paranoid at most 2.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: DaemonSet, name: sensor}
    patch: |-
      - op: test
        path: /spec/template/spec/containers/0/securityContext/capabilities/add/1
        value: SYS_ADMIN
      - op: remove
        path: /spec/template/spec/containers/0/securityContext/capabilities/add/1
