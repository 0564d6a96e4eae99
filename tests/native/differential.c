/* Makes a seeded series of calls, and prints all that a valid program can know of their results.
 * The output must be the same under glibc's allocator and under ours. Arguments: the seed, the calls. */
#define _GNU_SOURCE
#include <errno.h>
#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SLOTS = 1500, PHASE = 4000 };

static struct slot {
    unsigned char *block;
    size_t size;
} slots[SLOTS];
static unsigned seed;
static size_t page, usual_size;

static size_t below(size_t limit) { return rand_r(&seed) % limit; }

/* Most are near a size that changes from phase to phase, so that free memory must change hands. */
static size_t any_size(void) {
    switch (below(40)) {
    case 0: return below(3 << 20);
    case 1: return 128 * 1024 - 40 + below(80);
    case 2: return SIZE_MAX / (1 + below(3)) - below(5000);
    case 3: return 0;
    case 4 ... 15: return below(2UL << below(12));
    default: return usual_size + below(usual_size / 8);
    }
}

static unsigned long checksum(const unsigned char *block, size_t size) {
    unsigned long sum = size, word;
    size_t at = 0;
    for (; at + sizeof word <= size; at += sizeof word) {
        __builtin_memcpy(&word, block + at, sizeof word);
        sum = sum * 31 + word;
    }
    for (; at < size; at++) sum = sum * 31 + block[at];
    return sum;
}

/* `kept` is how many of the block's bytes have a defined value. */
static void take(struct slot *slot, const char *call, void *block, size_t size, size_t alignment, size_t kept) {
    if (!block) {
        printf("%s(%zu) failed: %d\n", call, size, errno);
        return;
    }
    printf("%s(%zu): misaligned by %zu, fits %d, holds %lx\n", call, size, (uintptr_t)block % alignment,
           malloc_usable_size(block) >= size, checksum(block, kept));
    *slot = (struct slot){block, size};
    memset(block, 1 + below(255), size);
    for (size_t at = 0; at < size; at += 1000) slot->block[at] = at + seed;
}

static void allocate(struct slot *slot) {
    size_t size = any_size(), alignment = 8UL << below(14);
    void *block = NULL;
    switch (below(12)) {
    case 0: return take(slot, "memalign", memalign(alignment, size), size, alignment, 0);
    case 1: return take(slot, "aligned_alloc", aligned_alloc(alignment, size), size, alignment, 0);
    case 2: return take(slot, "valloc", valloc(size), size, page, 0);
    case 3:
        errno = posix_memalign(&block, below(8) ? alignment : alignment + 4, size);
        return take(slot, "posix_memalign", block, size, alignment, 0);
    case 4: return take(slot, "realloc", realloc(NULL, size), size, 16, 0);
    case 5: return take(slot, "calloc", calloc(size / 4, 4), size / 4 * 4, 16, size / 4 * 4);
    case 6: return take(slot, "calloc", calloc(1, size), size, 16, size);
    default: return take(slot, "malloc", malloc(size), size, 16, 0);
    }
}

/* Each of these splits the mapping that the block lies in. */
static void mark_some_pages(const struct slot *slot) {
    char *start = (char *)(((uintptr_t)slot->block + page) & -page);
    if (slot->size < 3 * page) return;
    switch (below(4)) {
    case 0: madvise(start, slot->size - 2 * page, MADV_HUGEPAGE); break; /* as numpy does */
    case 1: madvise(start, page, MADV_DONTDUMP); break;
    case 2: madvise(start, page, MADV_RANDOM); break;
    default: mlock(start, page);
    }
}

static void change(struct slot *slot) {
    size_t size = below(2) ? any_size() : slot->size + below(slot->size + 2);
    size_t kept = size < slot->size ? size : slot->size;
    switch (below(8)) {
    case 0: mark_some_pages(slot); /* fall through */
    case 1:
        if (size) take(slot, "realloc", realloc(slot->block, size), size, 16, kept);
        return;
    case 2:
        if (size) take(slot, "reallocarray", reallocarray(slot->block, size, 1), size, 16, kept);
        return;
    default:
        printf("freeing %lx\n", checksum(slot->block, slot->size));
        errno = EINTR;
        free(slot->block);
        printf("errno %d\n", errno);
        slot->block = NULL;
    }
}

static void make_calls(long calls) {
    for (long call = 0; call < calls; call++) {
        if (call % PHASE == 0) usual_size = (1000 + below(1000)) << below(7);
        struct slot *slot = slots + below(SLOTS);
        errno = 0;
        if (slot->block) change(slot);
        else allocate(slot);
    }
}

/* The second half is made by a forked child. */
int main(int count, char **words) {
    seed = atoi(words[1]), page = getpagesize();
    make_calls(atol(words[2]) / 2);
    fflush(stdout);
    int status;
    if (fork()) return wait(&status) < 0 || status;
    make_calls(atol(words[2]) / 2);
    for (struct slot *slot = slots; slot < slots + SLOTS; slot++)
        if (slot->block) printf("left %lx\n", checksum(slot->block, slot->size));
    return 0;
}
