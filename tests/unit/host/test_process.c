/* From /proc/PID/cgroup to a path below the base path. */
#include "unit.h"

#include <sensor/host/process.h>

#include <stdio.h>
#include <stdlib.h>

TEST(a_membership_gives_the_path_that_a_target_would_have)
{
    static const struct {
        int version;
        unsigned levels_up;
        const char *place, *namespace_root, *membership, *cgroup;
    } cases[] = {
        {2, 0, "", "", "0::/a/b:c\n", "/a/b:c"},
        {2, 0, "", "", "1:name=systemd:/x\n0::/\n", "/"},
        {2, 0, "/a", "", "0::/a\n", "/"},
        {2, 0, "/a", "", "0::/ab\n", NULL},
        {2, 0, "", "", "0::/..x/y\n", "/..x/y"},
        {2, 0, "", "", "0::/../y\n", NULL},
        {1, 0, "", "", "5:cpu:/x:perf_event:/no\n4:net_cls,perf_event:/yes\n0::/no\n", "/yes"},
        {1, 0, "", "", "0::/no\n", NULL},
        {2, 3, "", "/pods/own/box", "0::/\n", "/pods/own/box"},
        {2, 3, "", "/pods/own/box", "0::/../../other/box\n", "/pods/other/box"},
        {2, 3, "", "/pods/own/box", "0::/../../..\n", "/"},
        {1, 3, "/pods", "/pods/own/box", "2:perf_event:/../side\n", "/own/side"},
        {2, 3, "/pods", "/pods/own/box", "0::/../../../system\n", NULL},
        {2, 2, "/pods", "", "0::/../../pods/one\n", "/one"},
        {2, 2, "/pods", "", "0::/../pods/one\n", NULL},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct process_view view = {.hierarchy = {.version = cases[i].version, .levels_up = cases[i].levels_up}};
        snprintf(view.hierarchy.place, PATH_MAX, "%s", cases[i].place);
        snprintf(view.namespace_root, PATH_MAX, "%s", cases[i].namespace_root);
        char *cgroup = process_view_cgroup(&view, cases[i].membership);
        assert_string_equal(cgroup ? cgroup : "outside", cases[i].cgroup ? cases[i].cgroup : "outside");
        free(cgroup);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_membership_gives_the_path_that_a_target_would_have)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
