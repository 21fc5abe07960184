# The use of AMD's and Intel's GPUs, which is in the descriptors of every process on the node.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: DaemonSet, name: sensor}
    patch: |-
      - {op: add, path: /spec/template/spec/hostPID, value: true}
      - {op: add, path: /spec/template/spec/containers/0/securityContext/capabilities/add/-, value: SYS_PTRACE}
      - {op: add, path: /spec/template/spec/containers/0/securityContext/capabilities/add/-, value: DAC_READ_SEARCH}
      - {op: add, path: /spec/template/spec/containers/0/securityContext/appArmorProfile, value: {type: Unconfined}}
