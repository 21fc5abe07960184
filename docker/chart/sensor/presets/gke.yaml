# GKE Standard. Autopilot allows neither the host paths nor the capabilities.
priorityClassName: system-node-critical
priorityQuota: true
# Its Ubuntu nodes count only with SYS_ADMIN. Neither of its node images uses SELinux.
capabilities: [PERFMON, SYS_ADMIN]
seLinuxType: ""
