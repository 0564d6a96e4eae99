/* Fixes the seed of libxml2's hash tables, as PYTHONHASHSEED does Python's. With a random one, how often
 * names collide differs from process to process. Every other caller gets real entropy. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

enum { SEED_SIZE = 8 };

static int (*glibcs)(void *, size_t);

static int is_in_libxml2(const void *code) {
    Dl_info library;
    /* lxml's wheels have it linked in. */
    return dladdr(code, &library) &&
           (strstr(library.dli_fname, "/libxml2") || strstr(library.dli_fname, "/lxml/"));
}

__attribute__((visibility("default"))) int getentropy(void *buffer, size_t size) {
    if (size == SEED_SIZE && is_in_libxml2(__builtin_return_address(0))) {
        memcpy(buffer, "any seed", SEED_SIZE);
        return 0;
    }
    if (!glibcs) glibcs = dlsym(RTLD_NEXT, "getentropy");
    return glibcs(buffer, size);
}
