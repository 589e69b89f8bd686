/* The name and the tags that each dialect's lines give. */
#include "tests/unit/statsd/expect.h"

TEST(a_colon_may_be_part_of_a_name)
{
    expect("Shop::Cart.add:4|ms\nShop::Cart.add:1:2|d", "Shop::Cart.add", 3, 7, 2);
    expect("::Cart:4|h", "::Cart", 1, 4, 4);
    expect("db:5432.wait:4|ms", "db:5432.wait", 1, 4, 4);
    expect("404:4:5|ms", "404", 2, 9, 5);
}

TEST(a_counter_or_a_gauge_has_one_value_and_the_rest_is_its_name)
{
    expect("db:5432:3|c|@0.5", "db:5432{metric_type=counter}", 2, 6, 3);
    expect("db:5432:7|g\ndb:5432:-2|g", "db:5432{metric_type=gauge}", 2, 12, 5);
    expect("db:5432:0|g\ndb:5432:-2|g", "db:5432{metric_type=gauge}", 1, -2, -2);
    expect_refusal("db:5432:|c", REASON(MALFORMED_LINE), "the value is empty");
    expect_refusal("t:1|ms:2:3|c", REASON(MALFORMED_LINE), "only the types ms, h and d");
}

TEST(a_colon_may_be_part_of_a_tag_in_the_name)
{
    expect("t,to=https://h/a:4|ms\nt;to=https://h/a:4:|ms", "t{to=https://h/a}", 2, 8, 4);
    expect("n,to=h:80:4|c\nn#to=h:80:4|c", "n{metric_type=counter,to=h:80}", 2, 8, 4);
    expect("t,to=h:80,z=a:4|ms\nt[z=a,to=h:80]:1:2|ms", "t{to=h:80,z=a}", 3, 7, 2);
    expect("t,aws:zone=b:4|ms", "t{aws:zone=b}", 1, 4, 4);
}

TEST(numbers_after_a_tag_in_the_name_are_ambiguous)
{
    const char *lines[] = {"t,to=h:80:4|ms", "t;to=h:80:4|h", "t#to=h:80:4|d", "t,to=fe80:::4|ms",
                           "t[a=b],to=h:80:4|ms"};
    for (size_t i = 0; i < LENGTH(lines); i++)
        expect_refusal(lines[i], REASON(MALFORMED_LINE), "is ambiguous after a tag in the name");
    expect("t:4:5|ms|#to:h:80", "t{to=h:80}", 2, 9, 5); /* as the message advises */
    expect("t,a=b:1|ms:2:3|d", "t{a=b}", 3, 6, 3);
}

TEST(brackets_hold_tags_anywhere_in_a_name)
{
    expect("[a=1,b=2]x.y:1|ms\nx.[b=2,a=1]y:1|ms\nx[a=1].y[b=2]:1|ms\nx[a=1].y,b=2:1|ms",
           "x.y{a=1,b=2}", 4, 4, 1);
    expect("t[to=[::1]:80]:4|ms", "t{to=[::1]:80}", 1, 4, 4);
    expect_refusal("t[a=1:4|ms", REASON(MALFORMED_LINE), "no closing bracket");
    expect_refusal("[a=1]:4|ms", REASON(BAD_KEY), "name is empty");

    char line[2 * NAME_MAX_BYTES];
    snprintf(line, sizeof line, "%0*d[a=1]x:1|ms", NAME_MAX_BYTES, 0);
    expect_refusal(line, REASON(KEY_TOO_LONG), "the name is longer");
}

TEST(a_hash_or_a_bracket_with_no_key_is_part_of_the_name)
{
    expect("Users#show:4|ms", "Users#show", 1, 4, 4);
    expect("Users#show,a=1:4|ms\nUsers#show#a=1:4|ms", "Users#show{a=1}", 2, 8, 4);
    expect("cell[0,1],a=1:4|ms\ncell[0,1][a=1]:4|ms", "cell[0,1]{a=1}", 2, 8, 4);
    expect("band[0-9):4|ms", "band[0-9)", 1, 4, 4);
}

TEST(datadogs_internal_tags_are_dropped)
{
    expect("t:1|ms|#dd.internal.entity_id:p1,dd.env:b\n"
           "t:2|ms|#dd.env:b,dd.internal.entity_id:p2,dd.internal.card:none",
           "t{dd.env=b}", 2, 3, 2);
    expect("g:7|g|#dd.internal.entity_id:p1\ng:-5|g|#dd.internal.entity_id:p1", GAUGE, 2, 2, -5);
}

TEST(every_dialect_and_order_of_tags_is_one_series)
{
    expect("t:1|ms|#b:2,a:1\nt:1|ms|#a:1,b:2\nt,b=2,a=1:1|ms\nt;a=1;b=2:1|ms\nt,a=1:1|ms|#b=2\n",
           "t{a=1,b=2}", 5, 5, 1);
    expect("t#b=2,a=1:1|ms\nt[b=2,a=1]:1|ms\nt:1|ms|#b:2,#a:1\nt#a=1:1|ms|#b:2\n", "t{a=1,b=2}", 4,
           4, 1);
}

TEST(a_tag_splits_at_its_first_colon_and_needs_no_value)
{
    expect("t:1|ms|#url:http://h:80,canary", "t{canary=,url=http://h:80}", 1, 1, 1);
    expect("t:1|ms|#url=http://h,q:a=b", "t{q=a=b,url=http://h}", 1, 1, 1);
}

TEST(the_values_of_a_repeated_key_are_joined_in_order)
{
    expect("t:1|ms|#role:b,role:a", "t{role=a,b}", 1, 1, 1);
    expect("t:1|ms|#s:2,r:c,r:a,r,s:1,r:b,r:a,z:9", "t{r=a,b,c,s=1,2,z=9}", 1, 1, 1);
}

TEST(tags_past_the_limits_are_refused)
{
    char distinct[8000] = "t:1|ms|#", repeated[8000] = "t:1|ms|#";
    for (int i = 0; i <= KEY_MAX_TAGS; i++) {
        sprintf(distinct + strlen(distinct), "k%d,", i);
        sprintf(repeated + strlen(repeated), "k:%070d,", i);
    }
    expect_refusal(distinct, REASON(TOO_MANY_TAGS), "64 tags");
    expect_refusal(repeated, REASON(KEY_TOO_LONG), "4096 bytes");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_colon_may_be_part_of_a_name),
        cmocka_unit_test(a_counter_or_a_gauge_has_one_value_and_the_rest_is_its_name),
        cmocka_unit_test(a_colon_may_be_part_of_a_tag_in_the_name),
        cmocka_unit_test(numbers_after_a_tag_in_the_name_are_ambiguous),
        cmocka_unit_test(brackets_hold_tags_anywhere_in_a_name),
        cmocka_unit_test(a_hash_or_a_bracket_with_no_key_is_part_of_the_name),
        cmocka_unit_test(datadogs_internal_tags_are_dropped),
        cmocka_unit_test(every_dialect_and_order_of_tags_is_one_series),
        cmocka_unit_test(a_tag_splits_at_its_first_colon_and_needs_no_value),
        cmocka_unit_test(the_values_of_a_repeated_key_are_joined_in_order),
        cmocka_unit_test(tags_past_the_limits_are_refused),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}
