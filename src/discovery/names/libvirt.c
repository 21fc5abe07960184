/* libvirt: STATE/DRIVER/NAME.xml, kept while a domain runs. Its cgroup has its ID, but only part of its name. */
#include "source.h"

#include <sensor/base/cleanup.h>

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <string.h>

#define SUFFIX ".xml"

enum {
    MAX_ENTRIES = 16384
};

static const char *next_letter_or_digit(const char *text)
{
    while (*text && !(isascii(*text) && isalnum((unsigned char)*text)))
        text++;
    return text;
}

/* libvirt drops what a host name cannot hold, which may be everything, and cuts the rest short. */
static bool could_shorten_to(const char *name, const char *shortened)
{
    if (!*next_letter_or_digit(name))
        return true;
    for (; *(shortened = next_letter_or_digit(shortened)); name++, shortened++)
        if (*(name = next_letter_or_digit(name)) != *shortened)
            return false;
    return true;
}

/* As in <domain type='kvm' id='3'>. */
static bool has_id(const char *status, const char *id)
{
    const char *tag = status ? strstr(status, "<domain ") : NULL;
    const char *attribute = tag ? memmem(tag, strcspn(tag, ">"), " id=", strlen(" id=")) : NULL;
    if (!attribute)
        return false;
    const char *quote = attribute + strlen(" id=");
    return *quote && strncmp(quote + 1, id, strlen(id)) == 0 && quote[1 + strlen(id)] == *quote;
}

static bool find_domain(struct names_place *place, const struct names_domain *domain, struct metadata *found)
{
    /* Each driver numbers its own domains. */
    if (domain->container != (strcmp(basename(place->path), "lxc") == 0))
        return false;
    auto_closedir DIR *dir = opendir(place->path);
    place->denied |= !dir && errno == EACCES;
    struct dirent *entry = NULL;
    for (size_t seen = 0; dir && seen < MAX_ENTRIES && (entry = readdir(dir)); seen++) {
        const char *suffix = strrchr(entry->d_name, '.');
        if (!suffix || strcmp(suffix, SUFFIX) != 0)
            continue;
        char name[NAME_MAX + 1];
        snprintf(name, sizeof name, "%.*s", (int)(suffix - entry->d_name), entry->d_name);
        if (!could_shorten_to(name, domain->short_name))
            continue;
        auto_free char *status = names_place_read_text(place, ".", entry->d_name);
        if (has_id(status, domain->id))
            return names_set(found, domain->container ? "container_name" : "vm_name", name);
    }
    return false;
}

const struct names_source names_libvirt = {
    .name = "libvirt",
    .config_offset = offsetof(struct names_config, libvirt),
    .usual = (const char *const[]){"/run/libvirt", NULL},
    .directories = (const char *const[]){"qemu", "ch", "lxc", NULL},
    .find_domain = find_domain,
};
