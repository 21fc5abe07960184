# OpenShift, which runs CRI-O under SELinux.
openshift: true
capabilities: [PERFMON, SYS_ADMIN]
seLinuxType: spc_t
