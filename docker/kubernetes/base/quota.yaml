# GKE admits a system-node-critical pod only to a namespace with a quota for that class. This one limits nothing.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: sensor
spec:
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical]}
