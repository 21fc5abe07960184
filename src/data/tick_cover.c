/* Keeps the union of parts of a tick. */
#include <sensor/data/tick_cover.h>

#include <sys/param.h>

static void unite(struct tick_cover *cover, struct tick_part added)
{
    struct tick_part *parts = (struct tick_part *)cover->parts.data;
    size_t count = cover->parts.length / sizeof *parts;
    uint64_t start_ns = added.offset_ns;
    uint64_t end_ns = start_ns + added.length_ns;
    for (size_t i = count; i--;) {
        if (parts[i].offset_ns > end_ns || parts[i].offset_ns + parts[i].length_ns < start_ns)
            continue;
        start_ns = MIN(start_ns, parts[i].offset_ns);
        end_ns = MAX(end_ns, parts[i].offset_ns + parts[i].length_ns);
        cover->covered_ns -= MIN(cover->covered_ns, parts[i].length_ns);
        parts[i] = parts[--count];
    }
    cover->parts.length = count * sizeof *parts;
    buffer_add(&cover->parts, &(struct tick_part){start_ns, end_ns - start_ns}, sizeof *parts);
    cover->covered_ns += end_ns - start_ns;
}

uint64_t tick_cover_add(struct tick_cover *cover, const struct tick *tick, const struct report *report)
{
    uint64_t before_ns = cover->covered_ns;
    if (before_ns >= tick->interval_ns)
        return 0;
    if (report->part.length_ns)
        unite(cover, report->part);
    if (!report->part.length_ns || cover->covered_ns >= tick->interval_ns) {
        tick_cover_reset(cover);
        cover->covered_ns = tick->interval_ns;
    }
    return cover->covered_ns - before_ns;
}

uint64_t tick_cover_shared_ns(const struct tick_cover *cover, const struct tick *tick, const struct energy_gap *gap)
{
    if (!gap)
        return cover->covered_ns;
    const struct tick_part *parts = (const struct tick_part *)cover->parts.data;
    size_t count = cover->parts.length / sizeof *parts;
    uint64_t unshared_ns = count ? 0 : energy_gap_unshared_ns(tick, gap, (struct tick_part){0, tick->interval_ns});
    for (size_t i = 0; i < count; i++)
        unshared_ns += energy_gap_unshared_ns(tick, gap, parts[i]);
    return cover->covered_ns - MIN(cover->covered_ns, unshared_ns);
}
