/* Reads from the energy groups of `all` how a tick was divided. */
#include <sensor/data/basis.h>

#include <sensor/base/clock.h>

#include <math.h>
#include <sys/param.h>

/* At a device's use. Less than that is no lack: a recording may give a tick's length only as its period. */
#define SHORTEST_LOOK_NS ((uint64_t)100 * NS_PER_MS)

const char *const method_names[METHOD_COUNT] = {"proportional", "learned"};

/* 0 if the report has none. */
static uint64_t value_on_socket(const struct schema *schema, const struct report *report, enum role role,
                                enum domain domain, unsigned socket)
{
    report_for_each_row (schema, report, row) {
        const struct schema_group *group = &schema->groups[row->group];
        for (size_t c = 0; row->socket == socket && (group->roles >> role & 1) && c < group->column_count; c++)
            if (group->columns[c].role == role && group->columns[c].domain == domain)
                return row->values[c];
    }
    return 0;
}

/* Where the use was not recorded, the targets' entries tell: all of them have one for the device, or none has. */
static uint64_t unknown_use_ns(const struct tick *tick, const struct report *machine, enum domain domain,
                               unsigned device)
{
    uint64_t known_ns = value_on_socket(tick->schema, machine, ROLE_DEVICE_KNOWN, domain, device);
    uint64_t rest_ns = tick->interval_ns - MIN(tick->interval_ns, known_ns);
    if (known_ns || tick->report_count == 1)
        return known_ns && rest_ns >= MIN(tick->interval_ns / 2, SHORTEST_LOOK_NS) ? rest_ns : 0;
    report_for_each_row (tick->schema, &tick->reports[machine == tick->reports], row)
        if (row->socket == device && !group_is_by_socket(&tick->schema->groups[row->group]))
            return 0;
    return tick->interval_ns;
}

/* Returns whether the socket had a reading to divide. */
static bool add_socket(struct domain_basis *basis, const struct tick *tick, const struct report *machine,
                       enum domain domain, unsigned socket, uint64_t idle_uj)
{
    const struct energy_gap *gap = energy_gap_find(tick->gaps, tick->gap_count, domain, socket);
    if (gap && !gap->covered_ns)
        return false;
    uint64_t covered_ns = gap ? gap->covered_ns : tick->interval_ns;
    double measured_uj = (double)value_on_socket(tick->schema, machine, ROLE_ENERGY, domain, socket);
    double predicted_uj = (double)value_on_socket(tick->schema, machine, ROLE_PREDICTED_ENERGY, domain, socket);
    enum method method = predicted_uj > 0 ? METHOD_LEARNED : METHOD_PROPORTIONAL;
    basis->methods |= 1U << method;
    basis->divided_ns = MAX(basis->divided_ns, covered_ns);
    basis->method_ns[method] += (double)covered_ns;
    basis->baseline_uj += (double)idle_uj;
    if (energy_domains[domain].extent == EXTENT_DEVICE)
        basis->unknown_ns = MAX(basis->unknown_ns, unknown_use_ns(tick, machine, domain, socket));
    basis->without_baseline |= measured_uj > 0;
    /* A late reading covers more than the tick that was predicted. */
    if (method == METHOD_LEARNED && measured_uj > 0 && !gap) {
        double weight_ns = (double)MAX(covered_ns, 1);
        basis->error_ns += fabs(predicted_uj - measured_uj) / measured_uj * weight_ns;
        basis->judged_ns += weight_ns;
    }
    return true;
}

static struct basis basis_of_machine(const struct tick *tick, const struct report *machine)
{
    struct basis basis = {0};
    unsigned sockets[DOMAIN_COUNT] = {0};
    report_for_each_row (tick->schema, machine, row) {
        const struct schema_group *group = &tick->schema->groups[row->group];
        for (size_t c = 0; (group->roles >> ROLE_IDLE_ENERGY & 1) && c < group->column_count; c++) {
            enum domain d = group->columns[c].domain;
            if (group->columns[c].role == ROLE_IDLE_ENERGY)
                sockets[d] += add_socket(&basis.domains[d], tick, machine, d, row->socket, row->values[c]);
        }
    }
    for (enum domain d = 0; d < DOMAIN_COUNT; d++) {
        struct domain_basis *domain = &basis.domains[d];
        for (enum method method = 0; sockets[d] && method < METHOD_COUNT; method++)
            domain->method_ns[method] /= sockets[d];
        domain->with_baseline = domain->baseline_uj > 0;
        domain->without_baseline &= !domain->with_baseline;
    }
    return basis;
}

struct basis basis_of_tick(const struct tick *tick)
{
    if (tick->basis)
        return *tick->basis;
    /* From the end, where `all` sorts among paths. */
    for (size_t r = tick->report_count; r--;)
        if (tick->reports[r].target->spec.kind == TARGET_MACHINE)
            return basis_of_machine(tick, &tick->reports[r]);
    return (struct basis){0};
}

void basis_add(struct basis *basis, const struct basis *other)
{
    for (enum domain d = 0; d < DOMAIN_COUNT; d++) {
        struct domain_basis *sum = &basis->domains[d];
        const struct domain_basis *part = &other->domains[d];
        if (!part->methods)
            continue;
        sum->methods |= part->methods;
        sum->with_baseline |= part->with_baseline;
        sum->without_baseline |= part->without_baseline;
        sum->divided_ns += part->divided_ns;
        for (enum method method = 0; method < METHOD_COUNT; method++)
            sum->method_ns[method] += part->method_ns[method];
        sum->baseline_uj += part->baseline_uj;
        sum->unknown_ns += part->unknown_ns;
        sum->error_ns += part->error_ns;
        sum->judged_ns += part->judged_ns;
    }
}

const char *basis_method(const struct domain_basis *basis)
{
    for (enum method method = 0; method < METHOD_COUNT; method++)
        if (basis->methods == 1U << method)
            return method_names[method];
    return basis->methods ? METHOD_MIXED_NAME : NULL;
}

double basis_baseline_watts(const struct domain_basis *basis)
{
    return basis->divided_ns ? basis->baseline_uj * NS_PER_US / (double)basis->divided_ns : NAN;
}

double basis_error_percent(const struct domain_basis *basis)
{
    return basis->judged_ns > 0 ? 100 * basis->error_ns / basis->judged_ns : NAN;
}
