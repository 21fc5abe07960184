/* The use of a DRM client, from texts as amdgpu, i915, xe and panfrost write them. */
#include "sources/gpu/drm_fdinfo.h"
#include "unit.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static struct drm_fdinfo parse(const char *lines)
{
    char text[1024];
    snprintf(text, sizeof text, "pos:\t0\nflags:\t02\ndrm-driver:\tany\ndrm-pdev:\t0000:03:00.0\ndrm-client-id: 7\n%s",
             lines);
    struct drm_fdinfo info;
    assert_true(drm_fdinfo_parse(text, &info));
    assert_string_equal(info.address, "0000:03:00.0");
    assert_true(info.has_id && info.id == 7);
    return info;
}

TEST(two_looks_a_millisecond_apart_give_the_busy_time)
{
    static const struct {
        const char *before, *after;
        uint64_t busy_ns;
    } cases[] = {
        {"drm-engine-gfx:\t100 ns\n", "drm-engine-gfx:\t400 ns\ndrm-engine-dec:\t50 ns\ndrm-memory-vram:\t9 KiB\n",
         350},
        {"drm-engine-video:\t5 ns\n", "drm-engine-video:\t5 ns\ndrm-engine-capacity-video:\t2\n", 0},
        {"", "drm-engine-video:\t9000000 ns\ndrm-engine-capacity-video:\t2\n", 2000000},
        {"drm-engine-render:\t500 ns", "drm-engine-render:\t400 ns", 0},
        {"drm-cycles-rcs:\t10\ndrm-total-cycles-rcs:\t1000", "drm-cycles-rcs:\t60\ndrm-total-cycles-rcs:\t1200",
         250000},
        {"", "drm-cycles-rcs:\t60\ndrm-total-cycles-rcs:\t1200", 0},
        {"drm-cycles-a:\t100\ndrm-maxfreq-a:\t500 MHz", "drm-cycles-a:\t200\ndrm-maxfreq-a:\t500 MHz", 200},
        {"drm-engine-a:\t1 ns\ndrm-cycles-a:\t1", "drm-engine-a:\t8 ns\ndrm-cycles-a:\t900\ndrm-maxfreq-a:\t9 Hz", 7},
        {"", "drm-engine-a:\t-5 ns\ndrm-engine-b:\t5 ms\ndrm-engine-c:\ndrm-engine-d\ndrm-total-vram0:\t4", 0},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct drm_fdinfo seen = parse(cases[i].before);
        struct drm_fdinfo now = parse(cases[i].after);
        assert_int_equal(drm_fdinfo_advance(&seen, &now, 1000000), cases[i].busy_ns);
    }
}

TEST(another_file_is_no_client)
{
    char text[] = "pos:\t0\nflags:\t02\nmnt_id:\t25\n";
    struct drm_fdinfo info;
    assert_false(drm_fdinfo_parse(text, &info));
}

TEST(a_counter_that_steps_back_and_catches_up_counts_its_highest_value_once)
{
    uint64_t seed = 1;
    uint64_t truth = 0;
    uint64_t highest = 0;
    uint64_t counted = 0;
    struct drm_fdinfo seen = {0};
    for (int look = 0; look < 2000; look++) {
        truth += random_below(&seed, 1000);
        uint64_t shown = truth - random_below(&seed, truth < 3000 ? truth + 1 : 3000);
        highest = shown > highest ? shown : highest;
        char line[64];
        snprintf(line, sizeof line, "drm-engine-gfx:\t%" PRIu64 " ns\n", shown);
        struct drm_fdinfo now = parse(line);
        counted += drm_fdinfo_advance(&seen, &now, 1000000);
        assert_int_equal(counted, highest);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_looks_a_millisecond_apart_give_the_busy_time),
        cmocka_unit_test(another_file_is_no_client),
        cmocka_unit_test(a_counter_that_steps_back_and_catches_up_counts_its_highest_value_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
