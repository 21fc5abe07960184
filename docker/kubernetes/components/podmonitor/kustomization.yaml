# Has the Prometheus Operator scrape every sensor. base/networkpolicy.yaml must name that Prometheus.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - podmonitor.yaml
