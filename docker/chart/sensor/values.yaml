# docs/kubernetes.md explains these values, and docs/configuration.md those that go into the sensor's config.

image:
  repository: sensor
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # The names of Secrets.
  pullSecrets: []

# The time between ticks, in milliseconds.
period: 1000
# perf, bpf or auto. The last two add CAP_BPF.
backend: perf
# Labels, annotations and owners come from a watch on each node's pods. Without it the sensor gets no access to the API.
watchPods: true
# Your own `deny` list replaces this one, so repeat the entry to let pods opt out.
select:
  deny:
    - annotation_sensor/monitor: "false"
# "auto", or a list such as [auto, {type: feed, path: /run/wattmeter/wall.fifo}]. A path is the node's, and is mounted.
meters: auto

gpus:
  # Divide the energy of NVIDIA's GPUs. The pod then sees the node's PIDs, and every node needs the runtime class.
  nvidia: false
  runtimeClassName: nvidia
  # The same for AMD's and Intel's. This also lets the pod look into every process of the node.
  drm: false

# Outputs by a name of your choice, each with the keys that it has in the sensor's config. With none, there are only
# the metrics. Files and spools belong below /var/lib/sensor.
outputs:
  mongodb:
    enabled: false
    type: mongodb
    # A Secret of yours that holds the URI. If you give `uri` instead, the chart makes a Secret of it.
    secret: {name: sensor-mongodb, key: uri}
    database: sensor
    collection: reports
    spool: {path: /var/lib/sensor/spool.db, max_size: 1G}

metrics:
  port: 9779
  # The recording rules and the dashboard need the totals by owner, which come from watchPods.
  totalsBy:
    - [namespace, owner_kind, owner_name]
  kepler: false

# Any other keys of the sensor's config. They win over all of the above.
config: {}

# These two need the Prometheus Operator. Their labels are those by which your Prometheus selects them.
podMonitor:
  enabled: false
  labels: {}
  # By default Prometheus's own.
  interval: ""
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  # By default the release's.
  namespace: ""
  labels: {grafana_dashboard: "1"}

# The metrics show every tenant's names and power, so only these peers may connect. The kubelet's probes always pass.
networkPolicy:
  enabled: true
  from:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
      podSelector:
        matchExpressions:
          - {key: app.kubernetes.io/name, operator: In, values: [prometheus, prometheus-agent]}

# The sensor gives up SYS_ADMIN as it starts, unless the kernel refuses to count without it.
capabilities: [PERFMON, SYS_ADMIN]
seccompProfile: {type: RuntimeDefault}
# SELinux's usual type for containers may neither open counters nor use the host's directories.
seLinuxType: spc_t
# Lets the service account use OpenShift's `privileged` SCC, the only one that allows these capabilities and host paths.
openshift: false

priorityClassName: system-node-critical
# GKE admits that class only to a namespace with a quota for it. This one limits nothing.
priorityQuota: true
# Counters are kernel memory, and count against the limit.
resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {cpu: "1", memory: 512Mi}
# The node's directory that is mounted on /var/lib/sensor, for spools, files and the power model.
stateDirectory: /var/lib/sensor
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
affinity: {}
maxUnavailable: 10%
podLabels: {}
podAnnotations: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
