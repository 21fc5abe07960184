# For nodes where CAP_PERFMON is not enough. The base already grants CAP_SYS_ADMIN, so this only checks that it does.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: DaemonSet, name: sensor}
    patch: |-
      - op: test
        path: /spec/template/spec/containers/0/securityContext/capabilities/add/1
        value: SYS_ADMIN
