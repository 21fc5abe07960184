/* Names from runtimes' files, laid out below a scratch root as each runtime's source lays them out. */
#include "discovery/names/files.h"
#include "discovery/names/json.h"
#include "unit.h"

#include <sensor/base/buffer.h>
#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>

#include <ftw.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#define DOCKER_FILE "/var/lib/docker/containers/c1/config.v2.json"
#define USER_DOCKER "/home/u/.local/share/docker/containers"
#define TASKS "/io.containerd.runtime.v2.task"

static char root[64];

static int make_root(void **state __attribute__((unused)))
{
    snprintf(root, sizeof root, "/tmp/sensor-names-XXXXXX");
    return mkdtemp(root) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status __attribute__((unused)),
                        int type __attribute__((unused)), struct FTW *walk __attribute__((unused)))
{
    return remove(path);
}

static int remove_root(void **state __attribute__((unused)))
{
    return nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

/* The whole path, whose parents now exist; valid until the next call. */
static const char *prepare(const char *path)
{
    static char whole[PATH_MAX];
    struct error err;
    snprintf(whole, sizeof whole, "%s%s", root, path);
    auto_free char *parent = strndup(whole, (size_t)(strrchr(whole, '/') - whole));
    assert_true(directory_make(parent, &err));
    return whole;
}

/* Writes ' as ", and ` as \". */
static void put(const char *path, const char *text)
{
    auto_fclose FILE *file = fopen(prepare(path), "we");
    assert_non_null(file);
    for (; *text; text++)
        fprintf(file, *text == '\'' ? "\"" : *text == '`' ? "\\\"" : "%c", *text);
}

static void log_in(unsigned uid)
{
    char text[64];
    snprintf(text, sizeof text, "u:x:%u:1::/home/u:/bin/sh\n", uid);
    put("/etc/passwd", text);
    snprintf(text, sizeof text, "/run/user/%u/bus", uid);
    put(text, "");
}

static void expect_with(const struct names_config *config, struct names_query query, bool whole, const char *pairs)
{
    struct names_files *files = names_files_new(config);
    auto_metadata struct metadata found = {0};
    bool found_whole = names_files_find(files, &query, 0, &found);
    names_files_free(files);
    auto_buffer struct buffer text = {0};
    for (size_t i = 0; i < found.count; i++)
        if (!strstr(found.pairs[i].key, "io.kubernetes"))
            buffer_printf(&text, "%s%s=%s", text.length ? " " : "", found.pairs[i].key, found.pairs[i].value);
    assert_string_equal(buffer_text(&text), pairs);
    assert_int_equal(found_whole, whole);
}

static void expect(const char *container_id, const char *pod_uid, bool whole, const char *pairs)
{
    expect_with(&(struct names_config){.root = root}, (struct names_query){container_id, pod_uid}, whole, pairs);
}

/* `name` is "" where none is to be found. */
static void expect_domain(struct names_domain domain, const char *name)
{
    const struct names_config config = {.root = root};
    struct names_files *files = names_files_new(&config);
    auto_metadata struct metadata found = {0};
    bool whole = names_files_find_domain(files, &domain, 0, &found);
    names_files_free(files);
    assert_string_equal(whole ? metadata_get(&found, domain.container ? "container_name" : "vm_name") : "", name);
}

TEST(libvirt_gives_the_name_of_the_domain_with_that_id)
{
    put("/run/libvirt/qemu/db_prod.xml", "<domstatus pid='31'>\n<vcpu id='4'/>\n<domain type='kvm' id='3'>");
    put("/run/libvirt/qemu/db_prod.pid", "31");
    put("/run/libvirt/qemu/dbprod.xml", "<domstatus>\n<domain type='kvm' id='31'>");
    put("/run/libvirt/qemu/db prod (copy).xml", "<domstatus>\n<domain type='kvm' id='4'>");
    put("/run/libvirt/qemu/база.xml", "<domstatus>\n<domain type='kvm' id='5'>");
    put("/run/libvirt/qemu/dbprod_.xml", "<domstatus>\n<domain type='kvm' id=");
    put("/run/libvirt/lxc/db+prod.xml", "<domstatus>\n<domain type='lxc' id='3'>");
    expect_domain((struct names_domain){"3", "dbprod", false}, "db_prod");
    expect_domain((struct names_domain){"31", "dbprod", false}, "dbprod");
    expect_domain((struct names_domain){"4", "dbprodco", false}, "db prod (copy)");
    expect_domain((struct names_domain){"5", "5", false}, "база");
    expect_domain((struct names_domain){"3", "dbprod", true}, "db+prod");
    expect_domain((struct names_domain){"6", "dbprod", false}, "");
    expect_domain((struct names_domain){"3", "web", false}, "");
}

TEST(docker_gives_name_image_and_labels)
{
    put(DOCKER_FILE, "{'Name':'/web','Config':{'Image':'nginx:1','Labels':{'a':'b\\u001b[2J','n':3}}}");
    expect("c1", NULL, true, "container_name=web image=nginx:1 label_a=b\\x1b[2J runtime=docker");
    expect("c2", NULL, false, "");
}

TEST(docker_is_found_where_it_was_moved)
{
    put("/etc/docker/daemon.json", "{'data-root':'/data'}");
    put("/data/100000.100000/containers/c1/config.v2.json", "{'Name':'/remapped'}");
    expect("c1", NULL, true, "container_name=remapped runtime=docker");

    put("/elsewhere/containers/c1/config.v2.json", "{'Name':'/configured'}");
    char *path = (char *)prepare("/elsewhere");
    expect_with(&(struct names_config){.root = root, .docker = {&path, 1}}, (struct names_query){"c1", NULL}, true,
                "container_name=configured runtime=docker");
}

TEST(docker_under_a_kubelet_gives_the_pod)
{
    put(DOCKER_FILE, "{'Name':'/k8s_app_web_prod_u1_0','Config':{'Labels':{'io.kubernetes.container.name':'app',"
                     "'io.kubernetes.pod.name':'web','io.kubernetes.pod.namespace':'prod'}}}");
    expect("c1", "u1", true, "container_name=app namespace=prod pod_name=web runtime=docker");
    expect("c1", NULL, true, "container_name=k8s_app_web_prod_u1_0 runtime=docker");
}

TEST(podman_is_read_from_both_lists)
{
    prepare("/var/lib/containers/storage/overlay-containers/c1/userdata");
    prepare("/var/lib/containers/storage/overlay-containers/c2/userdata");
    put("/var/lib/containers/storage/overlay-containers/containers.json",
        "[7,{'id':'c1','names':['kept'],'metadata':'{`image-name`:`localhost/a:1`}'}]");
    put("/var/lib/containers/storage/overlay-containers/volatile-containers.json", "[{'id':'c2','names':['brief']}]");
    expect("c1", NULL, true, "container_name=kept image=localhost/a:1 runtime=podman");
    expect("c2", NULL, true, "container_name=brief runtime=podman");
}

TEST(crio_gives_the_pod)
{
    put("/run/containers/storage/overlay-containers/c1/userdata/config.json",
        "{'annotations':{'io.kubernetes.cri-o.ImageName':'a:1','io.kubernetes.cri-o.ContainerType':'container',"
        "'io.kubernetes.cri-o.Labels':'{`io.kubernetes.container.name`:`app`,`io.kubernetes.pod.name`:`web`,"
        "`io.kubernetes.pod.namespace`:`prod`}'}}");
    expect("c1", "u1", true, "container_name=app image=a:1 namespace=prod pod_name=web runtime=cri-o");
}

TEST(containerd_gives_pods_sandboxes_and_plain_containers)
{
    put("/run/k3s/containerd" TASKS "/k8s.io/c1/config.json",
        "{'annotations':{'io.kubernetes.cri.container-type':'container','io.kubernetes.cri.container-name':'app',"
        "'io.kubernetes.cri.image-name':'a:1','io.kubernetes.cri.sandbox-name':'web',"
        "'io.kubernetes.cri.sandbox-namespace':'prod'}}");
    put("/run/containerd" TASKS "/k8s.io/c2/config.json",
        "{'annotations':{'io.kubernetes.cri.container-type':'sandbox','io.kubernetes.cri.sandbox-name':'web',"
        "'io.kubernetes.cri.sandbox-namespace':'prod'}}");
    put("/run/containerd" TASKS "/default/c3/config.json", "{'annotations':{'nerdctl/name':'db'}}");
    put("/run/containerd" TASKS "/default/redis/config.json", "{}");
    put("/run/containerd" TASKS "/moby/c4/config.json", "{}");
    expect("c1", "u1", true, "container_name=app image=a:1 namespace=prod pod_name=web runtime=containerd");
    expect("c2", "u1", true, "container_name=POD namespace=prod pod_name=web runtime=containerd");
    expect("c3", NULL, true, "container_name=db runtime=containerd");
    expect("redis", NULL, true, "container_name=redis runtime=containerd");
    expect("c4", NULL, false, "");
}

TEST(the_kubelet_gives_the_pod_and_later_the_container)
{
    prepare("/var/log/pods/kube-system_etcd-n1.lan_49979bf7/etcd");
    expect("c1", "49979bf7", false, "namespace=kube-system pod_name=etcd-n1.lan");
    expect(NULL, "49979bf7", true, "namespace=kube-system pod_name=etcd-n1.lan");
    assert_int_equal(symlink("nowhere", prepare("/var/log/containers/etcd-n1.lan_kube-system_my-etcd-c1.log")), 0);
    expect("c1", "49979bf7", true, "container_name=my-etcd namespace=kube-system pod_name=etcd-n1.lan");
}

TEST(a_user_names_only_containers_that_the_system_does_not_know)
{
    log_in(geteuid());
    put(USER_DOCKER "/c1/config.v2.json", "{'Name':'/mine'}");
    expect("c1", NULL, true, "container_name=mine runtime=docker");
    expect("c1", "u1", false, "");
    put("/run/containerd" TASKS "/default/c1/config.json", "{'annotations':{'nerdctl/name':'db'}}");
    expect("c1", NULL, true, "container_name=db runtime=containerd");
}

TEST(a_file_that_is_not_the_users_own_is_not_read)
{
    log_in(geteuid() + 1);
    put(USER_DOCKER "/c1/config.v2.json", "{'Name':'/theirs'}");
    expect("c1", NULL, false, "");
}

TEST(odd_files_stall_nothing)
{
    log_in(geteuid());
    put("/real.json", "{'Name':'/linked'}");
    auto_free char *real = strdup(prepare("/real.json"));
    assert_int_equal(mkfifo(prepare(USER_DOCKER "/fifo/config.v2.json"), 0600), 0);
    assert_int_equal(symlink(real, prepare(USER_DOCKER "/link/config.v2.json")), 0);
    prepare(USER_DOCKER "/directory/config.v2.json/x");
    put(USER_DOCKER "/huge/config.v2.json", "{'Name':'/huge'}");
    assert_int_equal(truncate(prepare(USER_DOCKER "/huge/config.v2.json"), 1LL << 36), 0);
    put(USER_DOCKER "/torn/config.v2.json", "{'Name':'/torn',");
    put(USER_DOCKER "/empty/config.v2.json", "");
    put(USER_DOCKER "/mistyped/config.v2.json", "{'Name':['/x'],'Config':1}");
    auto_buffer struct buffer dense = {0};
    buffer_add_text(&dense, "{'Name':'/dense','x':[");
    for (int i = 0; i < 100000; i++)
        buffer_add_text(&dense, "{},");
    buffer_add_text(&dense, "{}]}");
    put(USER_DOCKER "/dense/config.v2.json", buffer_text(&dense));

    static const char *const ids[] = {"fifo", "link", "directory", "huge", "torn", "empty", "mistyped", "dense"};
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        expect(ids[i], NULL, false, "");
}

TEST(an_id_cannot_lead_out_of_its_directory)
{
    put(DOCKER_FILE, "{'Name':'/web'}");
    expect("../containers/c1", NULL, true, "");
}

TEST(labels_are_bounded_and_leave_out_the_applied_manifest)
{
    auto_json json_object *map = json_object_new_object();
    char text[2 * NAMES_MAX_VALUE_BYTES] = {0};
    memset(text, 'x', sizeof text - 1);
    json_object_object_add(map, "kubectl.kubernetes.io/last-applied-configuration", json_object_new_string("secret"));
    json_object_object_add(map, "long", json_object_new_string(text));
    for (int i = 0; i < 2 * NAMES_MAX_MAP_KEYS; i++) {
        snprintf(text, sizeof text, "k%d", i);
        json_object_object_add(map, text, json_object_new_string(""));
    }
    auto_metadata struct metadata found = {0};
    assert_true(names_set_map(&found, "a_", map));
    assert_int_equal(found.count, NAMES_MAX_MAP_KEYS);
    assert_int_equal(strlen(metadata_get(&found, "a_long")), NAMES_MAX_VALUE_BYTES);
    assert_null(metadata_get(&found, "a_kubectl.kubernetes.io/last-applied-configuration"));
}

#define IN_ROOT(test) cmocka_unit_test_setup_teardown(test, make_root, remove_root)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_ROOT(libvirt_gives_the_name_of_the_domain_with_that_id),
        IN_ROOT(docker_gives_name_image_and_labels),
        IN_ROOT(docker_is_found_where_it_was_moved),
        IN_ROOT(docker_under_a_kubelet_gives_the_pod),
        IN_ROOT(podman_is_read_from_both_lists),
        IN_ROOT(crio_gives_the_pod),
        IN_ROOT(containerd_gives_pods_sandboxes_and_plain_containers),
        IN_ROOT(the_kubelet_gives_the_pod_and_later_the_container),
        IN_ROOT(a_user_names_only_containers_that_the_system_does_not_know),
        IN_ROOT(a_file_that_is_not_the_users_own_is_not_read),
        IN_ROOT(odd_files_stall_nothing),
        IN_ROOT(an_id_cannot_lead_out_of_its_directory),
        cmocka_unit_test(labels_are_bounded_and_leave_out_the_applied_manifest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
