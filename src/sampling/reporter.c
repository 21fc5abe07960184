/* Settles, merges and gathers readings for the packer. */
#include "reporter.h"

#include "reading.h"

bool reporter_init(struct reporter *reporter, const struct sampler_setup *setup, struct error *err)
{
    struct packer *packer = &reporter->packer;
    *packer = (struct packer){
        .config = setup->config,
        .schema = counters_schema(setup->counters),
        .system_layout = counters_layout(setup->counters, true),
        .cgroup_layout = counters_layout(setup->counters, false),
    };
    reporter->health = setup->health;
    reporter->multiplexing_logs = calloc(packer->schema->group_count + 1, sizeof *reporter->multiplexing_logs);
    if (!reporter->multiplexing_logs)
        return error_no_memory(err);
    for (size_t g = 0; g < packer->schema->group_count; g++)
        packer->schema->groups[g].scaled = setup->config->scale_multiplexed;

    struct energy_setup energy = {setup->config, packer->schema, packer->system_layout, packer->cgroup_layout, NULL, 0};
    energy.input_count = counters_energy_inputs(setup->counters, &energy.inputs);
    if (!energy.input_count)
        return true;
    packer->energy = energy_new(&energy, err);
    return packer->energy != NULL;
}

void reporter_clear(struct reporter *reporter)
{
    energy_free(reporter->packer.energy);
    free(reporter->harvest.targets);
    free(reporter->harvest.readings);
    free(reporter->multiplexing_logs);
}

static void check_multiplexing(struct reporter *reporter, const struct actor *actor, const struct layout *layout)
{
    for (const struct slot *slot = layout->slots; slot < layout->slots + layout->slot_count; slot++) {
        const uint64_t *entry = actor->reading.values + slot->offset;
        if (!entry_is_multiplexed(entry))
            continue;
        reporter->health->multiplexed_rows++;
        const struct schema_group *group = &reporter->packer.schema->groups[slot->group];
        log_limited(&reporter->multiplexing_logs[slot->group], 1, LOG_LEVEL_WARNING,
                    "group \"%s\" is multiplexed: on CPU %u it counted %.1f %% of the time of %s; %s", group->name,
                    slot->cpu, 100.0 * (double)entry[COLUMN_TIME_RUNNING] / (double)entry[COLUMN_TIME_ENABLED],
                    actor->target->spec.name,
                    group->scaled || group->internal ? "its values are scaled estimates; count fewer events"
                                                     : "its values are raw and too low; count fewer events, or set "
                                                       "\"scale_multiplexed\": true");
    }
}

static bool reserve(struct reporter *reporter, size_t capacity)
{
    if (capacity <= reporter->capacity)
        return true;
    struct target **targets = reallocarray(reporter->harvest.targets, capacity, sizeof(struct target *));
    if (!targets)
        return false;
    reporter->harvest.targets = targets;
    struct reading **readings = reallocarray(reporter->harvest.readings, capacity, sizeof(struct reading *));
    if (!readings)
        return false;
    reporter->harvest.readings = readings;
    reporter->capacity = capacity;
    return true;
}

static bool has_report(const struct member *member, const struct layout *layout)
{
    const struct actor *actor = &member->actor;
    if (!actor->reading.values || member->excluded || member_is_held(member))
        return false;
    bool known = (!actor->target->spec.fallback || member->reported) && !member->suspended && !member->overdue;
    return (known && (actor->set || memchr(actor->reading.present, true, layout->slot_count))) ||
           !reading_is_zero(&actor->reading, layout);
}

static void gather(struct reporter *reporter, const struct roster *roster)
{
    const struct layout *layout = reporter->packer.cgroup_layout;
    struct harvest *harvest = &reporter->harvest;
    harvest->count = 0;
    const struct member *previous = NULL;
    for (size_t i = 0; i < roster->count; i++) {
        struct member *member = roster->members[i];
        if (!has_report(member, layout))
            continue;
        /* A path that was made again has one report, under its newest metadata. */
        if (previous && previous->removed &&
            strcmp(previous->actor.target->spec.name, member->actor.target->spec.name) == 0)
            reading_add(&member->actor.reading, harvest->readings[--harvest->count], layout);
        harvest->targets[harvest->count] = member->actor.target;
        harvest->readings[harvest->count++] = &member->actor.reading;
        member->reported = true;
        previous = member;
    }
}

static void clear_readings(struct reporter *reporter, struct supervisor *supervisor, bool held_too)
{
    if (supervisor->machine.set)
        reading_clear(&supervisor->machine.reading, reporter->packer.system_layout);
    for (size_t i = 0; i < supervisor->roster.count; i++) {
        struct member *member = supervisor->roster.members[i];
        if (!member->actor.reading.values || (member_is_held(member) && !held_too))
            continue;
        if (member->actor.set)
            reading_clear(&member->actor.reading, reporter->packer.cgroup_layout);
        else
            reading_free(&member->actor.reading);
    }
}

struct tick *reporter_report(struct reporter *reporter, struct supervisor *supervisor, uint64_t interval_ns)
{
    struct roster *roster = &supervisor->roster;
    if (supervisor->machine.set)
        check_multiplexing(reporter, &supervisor->machine, reporter->packer.system_layout);
    for (size_t i = 0; i < roster->count; i++)
        if (roster->members[i]->actor.reading.values)
            check_multiplexing(reporter, &roster->members[i]->actor, reporter->packer.cgroup_layout);
    nesting_settle(&supervisor->nesting, roster->members, roster->count);
    roster_sort(roster);

    struct tick *tick = NULL;
    if (reserve(reporter, roster->capacity)) {
        gather(reporter, roster);
        reporter->harvest.machine = supervisor->machine.target;
        reporter->harvest.machine_reading = supervisor->machine.set ? &supervisor->machine.reading : NULL;
        reporter->harvest.interval_ns = interval_ns;
        tick = packer_pack(&reporter->packer, &reporter->harvest);
    }
    clear_readings(reporter, supervisor, false);
    return tick;
}

void reporter_discard(struct reporter *reporter, struct supervisor *supervisor)
{
    clear_readings(reporter, supervisor, true);
    for (size_t i = 0; i < supervisor->roster.count; i++)
        nesting_restart(&supervisor->nesting, supervisor->roster.members[i]);
}
