apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sensor
resources:
  - namespace.yaml
  - rbac.yaml
  - quota.yaml
  - networkpolicy.yaml
  - daemonset.yaml
configMapGenerator:
  - name: sensor
    files: [config.json]
    options:
      # With a fixed name, a change is reloaded by the running pods instead of replacing them.
      disableNameSuffixHash: true
