/* Runs under the allocator. Its first argument names what to do, and any failed check aborts. */
#define _GNU_SOURCE
#undef NDEBUG
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "allocator.h"
#if __has_include(<valgrind/callgrind.h>)
#include <valgrind/callgrind.h>
#else
#define CALLGRIND_ZERO_STATS assert(!"valgrind's headers are installed")
#define CALLGRIND_DUMP_STATS
#endif

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define MB (1UL << 20)

static volatile struct heap_counts *heap;
static volatile unsigned long *cost_of_giving_back;
static volatile size_t huge = SIZE_MAX;

static size_t below(unsigned *seed, size_t limit) { return rand_r(seed) % limit; }

/* Mostly small, and sometimes large. */
static size_t any_size(unsigned *seed) { return below(seed, 2UL << below(seed, below(seed, 20) ? 10 : 19)); }

static int is_all(const void *block, int byte, size_t size) {
    const unsigned char *bytes = block;
    return !size || (bytes[0] == (unsigned char)byte && !memcmp(bytes, bytes + 1, size - 1));
}

/* Of /proc/self/statm: 0 is all mapped memory, and 1 the resident part. */
static size_t memory(int field) {
    size_t pages[2];
    FILE *file = fopen("/proc/self/statm", "r");
    assert(fscanf(file, "%zu %zu", pages, pages + 1) == 2);
    fclose(file);
    return pages[field] * getpagesize();
}

static void *of_any_kind(unsigned *seed, size_t size) {
    size_t alignment = 8UL << below(seed, 12);
    void *block = NULL;
    switch (below(seed, 4)) {
    case 0:
        assert(!posix_memalign(&block, alignment, size) && (uintptr_t)block % alignment == 0);
        return block;
    case 1:
        assert((block = calloc(size, 1)) && is_all(block, 0, size));
        return block;
    default:
        return malloc(size);
    }
}

static void family(void) {
    size_t page = getpagesize(), live = heap->live;
    /* Three neighbours of every size: none may touch another, in any call. */
    for (size_t size = 0; size < 140000; size++) {
        if (size > 2100 && (size + 10) % 512 > 12) continue; /* far from the edge of any size class */
        char *blocks[3];
        for (int at = 0; at < 3; at++) memset(blocks[at] = malloc(size), at + 1, size);
        assert((uintptr_t)blocks[1] % 32 == 0 && malloc_usable_size(blocks[1]) == size);
        free(blocks[1]);
        assert(is_all(blocks[1] = calloc(1, size), 0, size));
        memset(blocks[1], 2, size);
        assert(is_all(blocks[1] = realloc(blocks[1], size + 1), 2, size));
        assert(is_all(blocks[1] = realloc(blocks[1], size / 2 + 1), 2, size / 2));
        assert(is_all(blocks[0], 1, size) && is_all(blocks[2], 3, size));
        for (int at = 0; at < 3; at++) free(blocks[at]);
    }
    for (size_t alignment = 1; alignment <= 4 * MB; alignment *= 2) {
        char *blocks[] = {memalign(alignment, 100), aligned_alloc(alignment, MB), memalign(alignment, 0)};
        for (size_t at = 0; at < LENGTH(blocks); at++) {
            size_t size = malloc_usable_size(blocks[at]);
            assert(blocks[at] && (uintptr_t)blocks[at] % alignment == 0);
            char *grown = realloc(memset(blocks[at], 7, size), size + 50);
            assert(is_all(grown, 7, size));
            free(grown);
        }
    }
    void *block = NULL, *whole = pvalloc(1), *paged = valloc(1), *odd = memalign(100, 1);
    assert(((uintptr_t)whole | (uintptr_t)paged) % page == 0 && malloc_usable_size(whole) == page);
    assert((uintptr_t)odd % 128 == 0);
    free(whole), free(paged), free(odd), free(NULL);
    assert(posix_memalign(&block, 24, 1) == EINVAL && posix_memalign(&block, 4, 1) == EINVAL && !block);
    assert(!realloc(reallocarray(NULL, 3, 5), 0) && !malloc_usable_size(NULL));
    assert(mallopt(M_MMAP_THRESHOLD, 1) == 1 && !malloc_trim(0) && mallinfo2().uordblks == heap->live);
    assert(heap->live == live);
}

#define REFUSED(call) (errno = 0, assert(!(call) && errno == ENOMEM))

static void overflow(void) {
    char *blocks[] = {strdup("kept"), strcpy(malloc(MB), "kept"), strcpy(memalign(64, 5), "kept")};
    struct heap_counts before = *heap;
    size_t sizes[] = {huge, huge - 7, huge - 300, huge - 5000, huge / 2, huge / 2 + 1, huge >> 16};
    for (size_t *size = sizes; size < sizes + LENGTH(sizes); size++) {
        void *block;
        REFUSED(malloc(*size)), REFUSED(calloc(1, *size)), REFUSED(calloc(*size, 2));
        REFUSED(memalign(4096, *size)), REFUSED(memalign(*size, 1)), REFUSED(pvalloc(*size));
        assert(posix_memalign(&block, 64, *size) == ENOMEM);
        for (size_t at = 0; at < LENGTH(blocks); at++) {
            REFUSED(realloc(blocks[at], *size)), REFUSED(reallocarray(blocks[at], *size, 2));
            assert(!strcmp(blocks[at], "kept"));
        }
    }
    assert(!memcmp(&before, (void *)heap, sizeof before));
}

/* Where 64 MB are left, nearly all of it can be had in any size, and after a refusal the heap still works. */
static void exhaust(void) {
    size_t sizes[] = {MB, 200, 200, 5000, MB}, allowed = 64 * MB;
    for (size_t round = 0; round < LENGTH(sizes); round++) {
        size_t size = sizes[round], got = 0;
        void **last = NULL, **block;
        for (; (block = malloc(size)); got += size) *block = last, last = block;
        assert(errno == ENOMEM && got > allowed * 0.85);
        REFUSED(realloc(last, 2 * MB));
        while ((block = last)) last = *block, free(block);
    }
}

static void limited(void) {
    struct rlimit limit = {memory(0) + 64 * MB, RLIM_INFINITY};
    assert(memory(0) < 32 * MB && !setrlimit(RLIMIT_AS, &limit));
    exhaust();
}

static void counting(void) {
    heap->peak = heap->live;
    struct heap_counts before = *heap;
    void *small = malloc(10), *zeroed = calloc(4, 5), *aligned = memalign(256, 40), *large = malloc(MB);
    small = realloc(realloc(small, 11), 1000);
    large = realloc(large, 2 * MB);
    free(large), free(aligned);
    assert(heap->calls - before.calls == 7 && heap->bytes - before.bytes == 1081 + 3 * MB);
    assert(heap->live - before.live == 1020 && heap->peak - before.live == 1060 + 2 * MB);
    free(small), free(zeroed);
}

/* Each string ends where the readable memory does, or starts where it starts. */
static void comparing(void) {
    size_t page = getpagesize();
    unsigned char *pages = mmap(NULL, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert(!mprotect(pages + page, page, PROT_READ | PROT_WRITE));
    for (size_t size = 0; size < 70; size++) {
        unsigned char *a = memset(pages + page, 100, size), *b = memset(pages + 2 * page - size, 100, size);
        assert(!memcmp(a, b, size) && !bcmp(b, a, size));
        /* The first difference decides, against all later ones. */
        for (size_t at = size; at--;) {
            a[at] = 200;
            assert(memcmp(a, b, size) > 0 && memcmp(b, a, size) < 0 && bcmp(a, b, size) && !memcmp(a, b, at));
            a[at] = 1;
        }
    }
}

static void overhead(void) {
    static void *blocks[200000];
    size_t sizes[] = {24, 56, 100, 520, 4100, 33000, 140000};
    memset(blocks, 0, sizeof blocks);
    for (size_t *size = sizes; size < sizes + LENGTH(sizes); size++) {
        size_t count = 4 * MB / *size, before = memory(1);
        for (int round = 0; round < 3; round++) {
            for (size_t at = 0; at < count; at++) memset(blocks[at] = malloc(*size), 1, *size);
            assert(memory(1) - before < count * (*size * 1.25 + 32) + 2 * MB);
            for (size_t at = 0; at < count; at++) free(blocks[at]);
        }
    }
    size_t before = memory(1);
    char *large = calloc(200, MB);
    assert(memory(1) < before + 4 * MB);
    large = realloc(memset(large, 1, 50 * MB), 10 * MB);
    assert(memory(1) < before + 14 * MB);
    free(large);
    assert(memory(1) < before + MB);
}

/* Threads pass blocks to each other through these. A block is filled with the low byte of its size. */
static void *slots[512];
static int stopping, done_growing;

static void churn(unsigned *seed, int turns) {
    while (turns--) {
        void **slot = slots + below(seed, LENGTH(slots));
        void *block = __atomic_exchange_n(slot, NULL, __ATOMIC_ACQ_REL);
        size_t old_size = malloc_usable_size(block), size = any_size(seed) + 1;
        assert(is_all(block, old_size, old_size));
        if (below(seed, 3)) {
            free(block);
            block = of_any_kind(seed, size);
        } else {
            block = realloc(block, size);
            assert(is_all(block, old_size, size < old_size ? size : old_size));
        }
        free(__atomic_exchange_n(slot, memset(block, size, size), __ATOMIC_ACQ_REL));
    }
}

static void *churn_until_stopped(void *number) {
    unsigned seed = (uintptr_t)number;
    do churn(&seed, 1000);
    while (!__atomic_load_n(&stopping, __ATOMIC_RELAXED));
    return NULL;
}

/* The alarm ends a process that would wait for the lock forever. */
static void allocate_in_handler(void) { alarm(100), free(malloc(1)); }

static void stress(int forks) {
    pthread_t threads[4];
    size_t live = 0;
    pthread_atfork(allocate_in_handler, allocate_in_handler, allocate_in_handler);
    /* The first round leaves what libc keeps for threads. */
    for (int round = 0; round < 2; round++) {
        live = heap->live;
        stopping = 0;
        for (size_t at = 0; at < LENGTH(threads); at++)
            assert(!pthread_create(threads + at, NULL, churn_until_stopped, (void *)at));
        for (unsigned seed = 0; seed < (unsigned)(round * forks); seed++) {
            int status;
            if (!fork()) {
                churn(&seed, 1000);
                _exit(0);
            }
            assert(wait(&status) > 0 && !status);
        }
        __atomic_store_n(&stopping, 1, __ATOMIC_RELAXED);
        for (size_t at = 0; at < LENGTH(threads); at++) pthread_join(threads[at], NULL);
        for (size_t at = 0; at < LENGTH(slots); at++) free(slots[at]), slots[at] = NULL;
    }
    assert(heap->live == live);
}

/* Takes and frees 60 MB in blocks of one size, but for every hundredth. That makes the heap grow. */
static void pass_through(size_t size) {
    static void *blocks[60000];
    size_t count = 60 * MB / size;
    for (size_t at = 0; at < count; at++) blocks[at] = malloc(size);
    for (size_t at = 0; at < count; at++)
        if (at % 100) free(blocks[at]);
}

static void *grow_until_stopped(void *unused) {
    for (size_t turn = 0; !__atomic_load_n(&done_growing, __ATOMIC_RELAXED); turn++)
        pass_through(20000 + turn % 10 * 10000);
    return unused;
}

/* Memory is given back while other threads use their blocks, and while they fork. */
static void giving_back(void) {
    pthread_t thread;
    assert(!pthread_create(&thread, NULL, grow_until_stopped, NULL));
    for (unsigned seed = 0, forks = 0; *cost_of_giving_back < 5000000 || forks < 30; forks++) {
        int status;
        churn(&seed, 3000);
        if (!fork()) {
            pass_through(9000), pass_through(15000), churn(&seed, 3000);
            _exit(0);
        }
        assert(wait(&status) > 0 && !status);
    }
    __atomic_store_n(&done_growing, 1, __ATOMIC_RELAXED);
    pthread_join(thread, NULL);
}

/* The same calls twice. Only the first time is memory given back, and a bound on that cost is printed. */
static void giving_back_once(void) {
    static void *blocks[1200000];
    for (size_t at = 0; at < LENGTH(blocks); at++) blocks[at] = malloc(24);
    for (size_t at = 0; at < LENGTH(blocks); at++)
        if (at % 2 || at > LENGTH(blocks) / 2) free(blocks[at]);
    for (int turn = 0; turn < 2; turn++) {
        CALLGRIND_ZERO_STATS;
        for (size_t at = 0; at < 300; at++) blocks[at] = malloc(100000);
        for (size_t at = 0; at < 300; at++) free(blocks[at]);
        CALLGRIND_DUMP_STATS;
    }
    printf("%lu\n", *cost_of_giving_back);
}

/* Every kind of call, with enough blocks of each size to need new chunks. */
__attribute__((noinline)) static void measured(void) {
    static void *blocks[4][5000];
    size_t sizes[] = {0, 24, 25, 100, 1000, 5000, 70000, 131064, 131065, MB};
    for (size_t *size = sizes; size < sizes + LENGTH(sizes); size++) {
        size_t count = 20 + 150000 / (*size + 32);
        for (size_t at = 0; at < count; at++) {
            blocks[0][at] = malloc(*size);
            blocks[1][at] = calloc(1, *size);
            blocks[2][at] = realloc(realloc(malloc(*size), *size * 2 + 1), *size / 3 + 1);
            blocks[3][at] = realloc(memalign(64 << at % 8, *size), *size + 1);
        }
        for (size_t at = 1; at < count; at++) assert(is_all(blocks[1][at], 0, *size % 32));
        for (size_t at = 0; at < 4 * count; at++) free(blocks[at % 4][at / 4]);
    }
}

/* The same work on a fresh heap, and then after other work has left blocks and shuffled the lists. */
static void histories(int count) {
    for (unsigned seed = 0; count--;) {
        CALLGRIND_ZERO_STATS;
        measured();
        CALLGRIND_DUMP_STATS;
        churn(&seed, 2000);
        for (size_t kept = below(&seed, 3000); kept; kept--) assert(malloc(any_size(&seed)));
    }
}

static void through_libc(void) {
    void *libc = dlopen("libc.so.6", RTLD_NOW);
    void *(*allocate)(size_t) = dlsym(libc, "malloc");
    void (*release)(void *) = dlsym(libc, "free");
    release(strdup("ours"));
    free(allocate(10));
}

static void double_free(void) {
    void *volatile block = malloc(10);
    free(block);
    free(block);
}

int main(int count, char **words) {
    assert((heap = dlsym(RTLD_DEFAULT, "pytest_pmu_heap")));
    assert((cost_of_giving_back = dlsym(RTLD_DEFAULT, "pytest_pmu_cost_of_giving_back")));
#define RUN(name, ...) if (!strcmp(words[1], #name)) return name(__VA_ARGS__), 0
    RUN(family);
    RUN(overflow);
    RUN(exhaust);
    RUN(limited);
    RUN(counting);
    RUN(comparing);
    RUN(overhead);
    RUN(giving_back);
    RUN(giving_back_once);
    RUN(through_libc);
    RUN(double_free);
    RUN(stress, atoi(words[count - 1]));
    RUN(histories, atoi(words[count - 1]));
    return 2;
}
