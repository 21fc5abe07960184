/* A cgroup's path, before the built-in rules. */
#include "fuzz.h"

#include <sensor/config/rules.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct rule_set *rules;
    struct error err;
    if (!rules)
        rules = rule_set_load(NULL, NULL, NULL, &err);
    auto_free char *path = strndup((const char *)data, size);
    if (*path != '/')
        return 0;
    struct rule_matcher *matcher = rule_matcher_new("");
    struct rule_verdict verdict = rule_set_judge(rules, matcher, path);
    auto_metadata struct metadata found = {0};
    HOLD(rule_set_describe(rules, matcher, path, &found));
    HOLD(!verdict.deciding || rule_capture(verdict.deciding, matcher, path, &found));
    for (size_t i = 0; i < found.count; i++)
        HOLD(is_printable(found.pairs[i].value));
    rule_matcher_free(matcher);
    return 0;
}
