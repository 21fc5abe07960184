/* Podman's two databases, whole and damaged. Those that Podman itself writes are read in the guest tests. */
#include "discovery/names/json.h"
#include "discovery/names/podman.h"
#include "unit.h"

#include <sensor/base/cleanup.h>

#include <string.h>
#include <sys/mman.h>

#ifdef SENSOR_WITH_PODMAN_LABELS
#include <sqlite3.h>
#endif

enum {
    PAGE = 256
};

typedef json_object *reader(int fd, size_t size, const char *id);

static bool has(reader *read_config, const unsigned char *bytes, size_t size, const char *id)
{
    auto_close int fd = memfd_create("database", MFD_CLOEXEC);
    assert_int_equal(write(fd, bytes, size), size);
    auto_json json_object *config = read_config(fd, size, id);
    const char *found = names_json_text(config, "id");
    return found && strcmp(found, id) == 0;
}

/* The sanitizers judge the reads; the count shows that the damage reaches the reader, and does not always stop it. */
static void survive_damage(reader *read_config, const unsigned char *bytes, size_t size)
{
    uint64_t seed = 9;
    auto_free unsigned char *copy = malloc(size);
    int intact = 0;
    for (int round = 0; round < 1000; round++) {
        memcpy(copy, bytes, size);
        for (int i = 0; i < 8; i++)
            copy[random_below(&seed, size)] = (unsigned char)random_below(&seed, i % 2 ? 8 : 256);
        intact += has(read_config, copy, size, "m");
    }
    assert_between(intact, 1, 999);
}

/* A leaf with one element. */
static void put_leaf(unsigned char *page, const char *key, const void *value, uint32_t size)
{
    uint32_t key_size = (uint32_t)strlen(key);
    memcpy(page + 8, (uint16_t[]){2, 1}, 4);
    memcpy(page + 16, (uint32_t[]){0, 16, key_size, size}, 16);
    memcpy(mempcpy(page + 32, key, key_size), value, size);
}

static void put_container(unsigned char *page, const char *id)
{
    unsigned char bucket[96] = {0};
    char config[16];
    put_leaf(bucket + 16, "config", config, (uint32_t)snprintf(config, sizeof config, "{\"id\":\"%s\"}", id));
    put_leaf(page, id, bucket, sizeof bucket);
}

TEST(bolt_is_followed_from_its_newer_root_through_a_branch)
{
    unsigned char pages[6][PAGE] = {0};
    for (uint64_t i = 0; i < 2; i++) {
        memcpy(pages[i] + 16, (uint32_t[]){0xed0cdaed, 2, PAGE}, 12);
        memcpy(pages[i] + 32, (uint64_t[]){i ? 2 : 4, 0, 0, 6, i}, 40);
    }
    put_leaf(pages[2], "ctr", (uint64_t[]){3, 0}, 16);
    memcpy(pages[3] + 8, (uint16_t[]){1, 2}, 4);
    memcpy(pages[3] + 16, (uint32_t[]){32, 1, 4, 0, 17, 1, 5, 0}, 32);
    memcpy(pages[3] + 48, "cm", sizeof "cm");
    put_container(pages[4], "c");
    put_container(pages[5], "m");

    const unsigned char *bytes = (const unsigned char *)pages;
    for (char id[] = "a"; *id <= 'z'; (*id)++)
        assert_int_equal(has(names_podman_from_bolt, bytes, sizeof pages, id), *id == 'c' || *id == 'm');
    survive_damage(names_podman_from_bolt, bytes, sizeof pages);
    pages[3][40] = 3; /* the branch now leads to itself */
    assert_false(has(names_podman_from_bolt, bytes, sizeof pages, "m"));
}

#ifdef SENSOR_WITH_PODMAN_LABELS
static unsigned char *make_sqlite(const char *sql, size_t *size)
{
    sqlite3 *database = NULL;
    sqlite3_int64 length = 0;
    assert_int_equal(sqlite3_open(":memory:", &database), SQLITE_OK);
    assert_int_equal(sqlite3_exec(database, sql, NULL, NULL, NULL), SQLITE_OK);
    unsigned char *bytes = sqlite3_serialize(database, "main", &length, 0);
    sqlite3_close(database);
    *size = (size_t)length;
    return bytes;
}

TEST(sqlite_is_read_but_its_programs_are_not_run)
{
    size_t size = 0;
    unsigned char *bytes = make_sqlite("PRAGMA page_size = 512; CREATE TABLE ContainerConfig(ID TEXT PRIMARY KEY, JSON "
                                       "TEXT); INSERT INTO ContainerConfig VALUES ('m', '{\"id\":\"m\"}')",
                                       &size);
    assert_true(has(names_podman_from_sqlite, bytes, size, "m"));
    assert_false(has(names_podman_from_sqlite, bytes, size, "c"));
    survive_damage(names_podman_from_sqlite, bytes, size);
    sqlite3_free(bytes);

    bytes = make_sqlite("CREATE VIEW ContainerConfig AS SELECT 'm' AS ID, '{\"id\":\"m\"}' AS JSON", &size);
    assert_false(has(names_podman_from_sqlite, bytes, size, "m"));
    sqlite3_free(bytes);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bolt_is_followed_from_its_newer_root_through_a_branch),
#ifdef SENSOR_WITH_PODMAN_LABELS
        cmocka_unit_test(sqlite_is_read_but_its_programs_are_not_run),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
