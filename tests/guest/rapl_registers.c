/* A kernel module, for guests only, that stands in for the RAPL registers which QEMU lacks. The drivers stay real. */
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/topology.h>

#include <asm/msr-index.h>

#define SOCKETS 2
/* A count is 2^-14 J. Intel's servers ignore this for DRAM, and count 2^-16 J there. */
#define UNITS 0xa0e03

/* By socket. A driver takes a register that reads zero as it loads for one that is absent. */
static unsigned pkg[SOCKETS];
static unsigned dram[SOCKETS];
module_param_array(pkg, uint, NULL, 0644);
module_param_array(dram, uint, NULL, 0644);

static int keep_register_number(struct kretprobe_instance *call, struct pt_regs *registers)
{
    *(u32 *)call->data = regs_get_kernel_argument(registers, 0);
    return 0;
}

static int replace_value(struct kretprobe_instance *call, struct pt_regs *registers)
{
    unsigned socket = topology_physical_package_id(smp_processor_id()) % SOCKETS;
    switch (*(u32 *)call->data) {
    case MSR_RAPL_POWER_UNIT:
    case MSR_AMD_RAPL_POWER_UNIT:
        regs_set_return_value(registers, UNITS);
        break;
    case MSR_PKG_ENERGY_STATUS:
    case MSR_AMD_PKG_ENERGY_STATUS:
        regs_set_return_value(registers, READ_ONCE(pkg[socket]));
        break;
    case MSR_DRAM_ENERGY_STATUS:
        regs_set_return_value(registers, READ_ONCE(dram[socket]));
        break;
    }
    return 0;
}

#define PROBE(function)                                                                                                \
    {                                                                                                                  \
        .kp.symbol_name = (function), .entry_handler = keep_register_number, .handler = replace_value,                 \
        .data_size = sizeof(u32), .maxactive = 64,                                                                     \
    }

static struct kretprobe plain_read = PROBE("native_read_msr");
static struct kretprobe safe_read = PROBE("native_read_msr_safe");
static struct kretprobe *probes[] = {&plain_read, &safe_read};

static int __init start(void)
{
    return register_kretprobes(probes, ARRAY_SIZE(probes));
}

module_init(start);
MODULE_DESCRIPTION("Simulated RAPL registers");
MODULE_LICENSE("Dual BSD/GPL");
