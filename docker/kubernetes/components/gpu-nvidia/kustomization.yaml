# NVIDIA's GPUs, for nodes that have NVIDIA's runtime. It brings the library and the devices, and reserves no GPU.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: DaemonSet, name: sensor}
    patch: |-
      - {op: add, path: /spec/template/spec/runtimeClassName, value: nvidia}
      - {op: add, path: /spec/template/spec/hostPID, value: true}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: NVIDIA_VISIBLE_DEVICES, value: all}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
