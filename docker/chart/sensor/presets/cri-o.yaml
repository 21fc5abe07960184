# CRI-O. These are also the defaults; the preset restores them over values that were made for containerd.
# The seccomp profile of CRI-O 1.31 to 1.35.0 allows perf_event_open only to a container with both capabilities.
capabilities: [PERFMON, SYS_ADMIN]
seccompProfile: {type: RuntimeDefault}
seLinuxType: spc_t
