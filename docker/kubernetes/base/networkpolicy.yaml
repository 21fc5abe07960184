# The metrics show every tenant's names and power, so only the scraper may connect. The kubelet's probes always pass.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sensor
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: sensor
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 9779, protocol: TCP}]
      from:
        # NAME YOUR SCRAPER HERE: its namespace, and a label of its pods.
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
          podSelector:
            matchExpressions:
              - {key: app.kubernetes.io/name, operator: In, values: [prometheus, prometheus-agent]}
