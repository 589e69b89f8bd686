#include "client/mpi/loader.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#define SONAME "libwelford.so.0"

static Dl_info own_file(void)
{
    static const char anchor = 0;
    Dl_info own = {.dli_fname = ""};
    dladdr(&anchor, &own);
    return own;
}

struct search {
    size_t to_skip;
    char path[PATH_MAX];
};

static int copy_path(struct dl_phdr_info *object, size_t size __attribute__((unused)),
                     void *context)
{
    struct search *search = context;
    if (search->to_skip-- > 0)
        return 0;
    snprintf(search->path, sizeof search->path, "%s", object->dlpi_name);
    return 1;
}

/* RTLD_NEXT does not see an MPI that came with dlopen and RTLD_LOCAL, as Python's does. Each object
 * is opened outside dl_iterate_phdr, whose lock could deadlock with another thread's dlopen. */
static void *find_in_any_object(const char *name)
{
    for (size_t index = 1;; index++) { /* 0 is the program */
        struct search search = {.to_skip = index};
        if (!dl_iterate_phdr(copy_path, &search))
            return NULL;
        void *object = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
        if (!object)
            continue;
        void *function = dlsym(object, name);
        Dl_info found;
        /* The object stays open, so that the function outlives a dlclose by the program. */
        if (function && dladdr(function, &found) && found.dli_fbase != own_file().dli_fbase)
            return function;
        dlclose(object);
    }
}

void *loader_find_next(const char *name)
{
    void *function = dlsym(RTLD_NEXT, name);
    if (!function) {
        function = find_in_any_object(name);
        dlerror(); /* The program must not take the failed lookups for its own. */
    }
    return function;
}

static int add_thread_local_bytes(struct dl_phdr_info *object, size_t size __attribute__((unused)),
                                  void *sum)
{
    for (size_t i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_TLS)
            *(size_t *)sum += object->dlpi_phdr[i].p_memsz;
    return 0;
}

size_t loader_thread_local_bytes(void)
{
    size_t sum = 0;
    dl_iterate_phdr(add_thread_local_bytes, &sum);
    return sum;
}

static void *open_from(const char *relative_folder)
{
    const char *own = own_file().dli_fname, *slash = strrchr(own, '/');
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s%s/" SONAME, slash ? (int)(slash + 1 - own) : 0, own,
             relative_folder);
    return slash ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
}

const char *loader_open_libwelford(struct libwelford *library)
{
    void *object = open_from(INSTALLED_LIBDIR);
    if (!object)
        object = open_from(".."); /* in a build */
    if (!object)
        object = dlopen(SONAME, RTLD_NOW | RTLD_LOCAL);
    if (!object)
        return dlerror();
    /* One more user keeps GnuTLS from being torn down at exit. The reporter may still be in it, and
     * the teardown calls malloc, which hangs if a signal handler has called exit inside malloc. */
    int (*hold_gnutls)(void) = dlsym(object, "gnutls_global_init");
    if (hold_gnutls)
        hold_gnutls();
    bool has_all = true;
#define FIND(name) has_all &= (library->name = dlsym(object, "welford_" #name)) != NULL;
    LIBWELFORD_FUNCTIONS(FIND)
    return has_all ? NULL : SONAME " is of an earlier release";
}
