# k3s, whose nodes are often small, and which enforces network policies.
resources:
  requests: {cpu: 20m, memory: 64Mi}
  limits: {cpu: "1", memory: 256Mi}
networkPolicy:
  from:
    # The second is the namespace of Rancher's monitoring.
    - namespaceSelector:
        matchExpressions:
          - {key: kubernetes.io/metadata.name, operator: In, values: [monitoring, cattle-monitoring-system]}
      podSelector:
        matchExpressions:
          - {key: app.kubernetes.io/name, operator: In, values: [prometheus, prometheus-agent]}
