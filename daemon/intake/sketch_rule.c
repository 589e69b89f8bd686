#include "daemon/intake/sketch_rule.h"

/* One more than the most plain characters of any pattern that matches, or 0 if none does. */
static size_t best_match(const struct pattern *patterns, size_t count, struct text name)
{
    size_t best = 0;
    for (size_t i = 0; i < count; i++) {
        size_t plain = 1;
        for (size_t part = 0; part < patterns[i].count; part++)
            plain += patterns[i].parts[part].size;
        if (plain > best && pattern_matches(&patterns[i], name))
            best = plain;
    }
    return best;
}

enum sketch_use sketch_rule_apply(const struct sketch_rule *rule, struct text key)
{
    struct text type = key_metric_type(key);
    if (text_equal(type, text_of(METRIC_SET)))
        return SKETCH_NEVER;
    size_t on = best_match(rule->on, rule->on_count, key_name(key));
    size_t off = best_match(rule->off, rule->off_count, key_name(key));
    if (on > off)
        return SKETCH_ALWAYS;
    bool is_off = off > 0 || text_equal(type, text_of(METRIC_COUNTER)) ||
                  text_equal(type, text_of(METRIC_GAUGE));
    return is_off ? SKETCH_NEVER : SKETCH_UNLESS_COLUMN;
}
