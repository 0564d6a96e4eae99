/* Mixes the bits of the hash that Python gives an object by its address, and counts such hashes.
 *
 * Unmixed, how often such hashes collide depends on the pattern in which the objects lie, and so on the
 * heap's history: filling a dict moved by 5%, alike in every process of a run. Mixed, collisions are a matter
 * of chance, which evens out and which measuring again in another process shows.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>

#include "price.h"

enum { TP_HASH = 15 }; /* in words, from the start of a PyTypeObject */

__attribute__((visibility("default"))) unsigned long pytest_pmu_addresses_hashed; /* under the GIL */
static long (*hash_of_address)(void *);

static long mixed_hash(void *object) {
    unsigned long bits = hash_of_address(object);
    PRICE(17);
    pytest_pmu_addresses_hashed++;
    for (int round = 0; round < 2; round++) {
        bits *= 0x9e3779b97f4a7c15UL; /* 2^64 divided by the golden ratio */
        bits ^= bits >> 32;
    }
    return bits & LONG_MAX;
}

/* This runs before the interpreter starts, and so before any type has inherited the slot or made a hash. */
__attribute__((constructor)) static void mix_object_hashes(void) {
    void **object_type = dlsym(RTLD_DEFAULT, "PyBaseObject_Type");
    int (*is_initialized)(void) = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    if (!object_type || !is_initialized || is_initialized()) return;
    void *generic = dlsym(RTLD_DEFAULT, "PyObject_GenericHash");
    if (!generic) generic = dlsym(RTLD_DEFAULT, "_Py_HashPointer"); /* up to Python 3.12 */
    if (!generic || object_type[TP_HASH] != generic) return;
    hash_of_address = generic;
    object_type[TP_HASH] = mixed_hash;
}
