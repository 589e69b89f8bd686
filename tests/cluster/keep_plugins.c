/* Linked into MPI programs under a sanitizer. Open MPI's plug-ins leak, and only while they stay
 * loaded can a leak be traced to them, and suppressed, without unwinding the stack slowly. */
#include <dlfcn.h>

__attribute__((visibility("default"))) int dlclose(void *handle)
{
    (void)handle;
    return 0;
}
