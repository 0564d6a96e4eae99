/* A memcmp whose cost on short strings does not depend on their addresses.
 *
 * Glibc's reads a whole vector, and takes a longer path when that might cross into another page. One pair of
 * addresses in eight does, and Python compares strings with it: a loop of `a == b` moved by 1.3%.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

#include "price.h"

enum { VECTOR = 32 };
typedef uint64_t word __attribute__((aligned(1), may_alias));
typedef uint32_t half_word __attribute__((aligned(1), may_alias));

static int compare_bytes(const void *left, const void *right, size_t size) {
    const unsigned char *a = left, *b = right;
    for (size_t at = 0; at < size; at++) {
        PRICE(8);
        if (a[at] != b[at]) return a[at] - b[at];
    }
    return 0;
}

/* Other libraries' constructors may compare before ours has run. */
static int (*compare_long)(const void *, const void *, size_t) = compare_bytes;

__attribute__((constructor)) static void find_glibcs(void) { compare_long = dlsym(RTLD_NEXT, "memcmp"); }

/* `changed` is the exclusive or of two little-endian words, and not 0. */
static inline int first_difference(const unsigned char *a, const unsigned char *b, uint64_t changed) {
    PRICE(3);
    size_t at = __builtin_ctzl(changed) / 8;
    return a[at] - b[at];
}

__attribute__((visibility("default"))) int memcmp(const void *left, const void *right, size_t size) {
    const unsigned char *a = left, *b = right;
    uint64_t changed;
    PRICE(8);
    if (size >= VECTOR) return compare_long(a, b, size);
    if (size < sizeof(half_word)) return compare_bytes(a, b, size);
    PRICE(12);
    /* The last word overlaps the one before, so that nothing beyond the end is read. */
    if (size < sizeof(word)) {
        if ((changed = *(half_word *)a ^ *(half_word *)b)) return first_difference(a, b, changed);
        a += size - sizeof(half_word), b += size - sizeof(half_word);
        changed = *(half_word *)a ^ *(half_word *)b;
    } else {
        for (; size > sizeof(word); size -= sizeof(word), a += sizeof(word), b += sizeof(word)) {
            if ((changed = *(word *)a ^ *(word *)b)) return first_difference(a, b, changed);
            PRICE(9);
        }
        a -= sizeof(word) - size, b -= sizeof(word) - size;
        changed = *(word *)a ^ *(word *)b;
    }
    return changed ? first_difference(a, b, changed) : 0;
}

/* Clang calls this where only equality matters. */
__attribute__((visibility("default"), alias("memcmp"))) int bcmp(const void *, const void *, size_t);
