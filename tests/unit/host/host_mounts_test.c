#include "daemon/host/parser/mounts.h"

#include <math.h>

#include "tests/unit/unit.h"

static void assert_paths(const char *mountinfo, const char *expected)
{
    char paths[256] = "", *end = paths;
    struct text rest = text_of(mountinfo);
    for (struct mount mount; mounts_take(&rest, &mount);)
        end = stpcpy(stpcpy(end, mount.path), "|");
    assert_string_equal(paths, expected);
}

TEST(only_the_hosts_own_writable_file_systems_count)
{
    assert_paths("22 1 8:2 / / rw,relatime shared:1 - ext4 /dev/sda2 rw,errors=remount-ro\n"
                 "23 22 0:21 / /proc rw - proc proc rw\n"
                 "24 22 0:5 / /dev rw shared:2 master:7 - devtmpfs udev rw,size=4k\n"
                 "25 22 0:30 /@home /home rw - btrfs /dev/mapper/vg-home rw,ssd\n"
                 "26 22 7:0 / /snap/core/1 ro - squashfs /dev/loop0 ro\n"
                 "27 22 0:41 / /shared rw - nfs4 server:/export rw,hard\n"
                 "28 22 777:5 / /lustre rw - lustre 10.0.0.1@o2ib:/fs rw\n"
                 "29 22 0:42 / /tank rw - zfs tank rw,xattr\n"
                 "30 22 0:43 / /run rw - tmpfs  rw\n"
                 "31 22 0:44 / /var/lib/docker/x/merged rw - overlay overlay rw\n"
                 "not a mount\n"
                 "32 22 8:17 / /my\\040disk\\134 rw - xfs /dev/sdb1 rw",
                 "/|/home|/tank|/my disk\\|");
}

TEST(a_sandbox_and_a_container_have_space_too)
{
    assert_paths("90 89 8:2 / / ro,nosuid master:1 - ext4 /dev/sda2 rw\n", "/|");
    assert_paths("90 89 0:50 / / rw - overlay overlay rw,lowerdir=/a\n", "/|");
}

TEST(the_fullest_gives_its_share_and_its_free_bytes)
{
    struct host_values values;
    host_values_clear(&values);
    mounts_note_space(&values, (struct mount_space){.block_bytes = 4096});
    assert_true(isnan(values.of[HOST_DISK_USED]) && isnan(values.of[HOST_DISK_INODES_USED]));
    mounts_note_space(&values, (struct mount_space){512, 10, 9, 9, 100, 50});
    mounts_note_space(&values, (struct mount_space){4096, 1050, 300, 250, 0, 0});
    mounts_note_space(&values, (struct mount_space){4096, 10, 5, 5, 100, 99});
    assert_double_is(values.of[HOST_DISK_USED], 0.75);
    assert_double_is(values.of[HOST_DISK_FREE], 250 * 4096);
    assert_double_is(values.of[HOST_DISK_INODES_USED], 0.5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_hosts_own_writable_file_systems_count),
        cmocka_unit_test(a_sandbox_and_a_container_have_space_too),
        cmocka_unit_test(the_fullest_gives_its_share_and_its_free_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
