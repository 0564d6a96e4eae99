/* A malloc in which the instructions of a call follow from its sizes alone, never from the heap's history.
 *
 * blocks.h has the layout. The one exception is in give_back.c, which keeps the heap from growing without end.
 *
 * Code here may branch on sizes, on errors and on another thread holding the lock. Whatever depends on
 * addresses or on the lists goes through branchless.h.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "allocator.h"
#include "blocks.h"
#include "price.h"

#define NOINLINE static __attribute__((noinline))
#define unlikely(condition) __builtin_expect(!!(condition), 0)

#define END_OF_LIST LONG_MIN /* as a gap, it makes the next address negative */

EXPORT struct heap_counts pytest_pmu_heap;
/* The same under a name that needs no lookup. */
extern struct heap_counts counts __attribute__((alias("pytest_pmu_heap"), visibility("hidden")));

static int locked;

NOINLINE void *out_of_memory(void) {
    errno = ENOMEM;
    return NULL;
}

NOINLINE __attribute__((noreturn)) void not_a_block(void) {
    static const char text[] = "pytest-pmu's allocator got a pointer that is freed or not from malloc\n";
    system_call(SYS_write, STDERR_FILENO, (long)text, sizeof text - 1, 0);
    __builtin_abort();
}

/* The lock and the counts */

INLINE int try_lock(void) { return !__atomic_exchange_n(&locked, 1, __ATOMIC_ACQUIRE); }

/* Sleeps, because the instructions of spinning would be counted. Each wait adds about 15 on a PMU. */
INLINE void lock(void) {
    static const struct timespec pause = {0, 20000};
    while (unlikely(!try_lock())) system_call(SYS_nanosleep, (long)&pause, 0, 0, 0);
}

INLINE void unlock(void) { __atomic_store_n(&locked, 0, __ATOMIC_RELEASE); }

/* A fork does not wait for the lock, which could deadlock with the locks of stdio. The lists are valid
   after every store, so a thread that the child lacks can at worst have leaked blocks. */
static void unlock_in_child(void) { unlock(); }

__attribute__((constructor)) static void prepare_for_forks(void) {
    pthread_atfork(NULL, NULL, unlock_in_child);
}

/* A call got `size` bytes in place of `replaced`. Needs the lock. */
INLINE void count(size_t size, size_t replaced) {
    PRICE(68);
    counts.calls++;
    counts.bytes += size;
    counts.live += size - replaced;
    counts.peak = larger(counts.peak, counts.live);
}

/* A block of `size` bytes was freed. Needs the lock. */
INLINE void count_freed(size_t size) {
    PRICE(33);
    counts.live -= size;
}

INLINE void lock_and_count(size_t size, size_t replaced) {
    lock();
    count(size, replaced);
    unlock();
}

/* Small blocks */

/* Strides go up in steps of ALIGNMENT to 256, and from there in four steps to each doubling. */
#define CLASS(steps, shift) \
    {.stride = steps << shift, .mapped = FIRST_BLOCK + (steps << 17), .last = (steps << 17) - (steps << shift)}
#define DOUBLING(shift) CLASS(5, shift), CLASS(6, shift), CLASS(7, shift), CLASS(8, shift)
struct size_class classes[CLASSES] = {
    CLASS(1, 5), CLASS(2, 5), CLASS(3, 5),  CLASS(4, 5),  DOUBLING(5),  DOUBLING(6),  DOUBLING(7),
    DOUBLING(8), DOUBLING(9), DOUBLING(10), DOUBLING(11), DOUBLING(12), DOUBLING(13), DOUBLING(14),
};

INLINE struct size_class *class_of(size_t size) {
    size_t last_byte = size + HEADER - 1;
    size_t shift = (63 ^ __builtin_clzl(last_byte | 4 * ALIGNMENT)) - 2;
    struct size_class *class = &classes[4 * (shift - 5) + (last_byte >> shift)];
    __asm__("" : "+r"(class)); /* or the compiler works the address out again at each use */
    return class;
}

INLINE long map_unless(long skip, size_t length) {
    return system_call_unless(skip, SYS_mmap, 0, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
}

NOINLINE void *take_any(size_t size, size_t counted, size_t replaced);

/* After the system has refused memory. Needs the lock, and gives it up. */
NOINLINE void *try_again(size_t size, size_t counted, size_t replaced) {
    int has_helped = give_back_idle_memory();
    unlock();
    return has_helped ? take_any(size, counted, replaced) : out_of_memory();
}

/* Needs the lock, and gives it up. */
NOINLINE void *give_back_and_return(void *block) {
    give_back_idle_memory();
    unlock();
    return block;
}

/* Needs the lock, and gives it up. */
INLINE void *take_small(size_t size, size_t counted, size_t replaced) {
    struct size_class *class = class_of(size);
    long first = class->first_free;
    long block = if_positive(first, first, map_unless(first, class->mapped) + FIRST_BLOCK);
    if (unlikely(block < FIRST_BLOCK)) return try_again(size, counted, replaced);
    long next = block + class->stride + *header((void *)block), chunks = class->chunks;
    /* These set a new chunk up. Without one, they write to the block that is being taken. */
    *header((void *)if_positive(first, block, block + class->last)) = END_OF_LIST;
    *(volatile long *)if_positive(first, block, block - CHUNK_LINK) = chunks;
    class->chunks = if_positive(first, chunks, block);
    class->first_free = next;
    *header((void *)block) = PLAIN + size;
    count(counted, replaced);
    long idle = class->idle - class->stride, growth = idle & idle >> 63; /* the latter is 0 or negative */
    class->idle = idle - growth;
    room += growth;
    if (unlikely(room < 0)) return give_back_and_return((void *)block);
    unlock();
    return (void *)block;
}

/* Needs the lock, and gives it up. */
INLINE void release_small(void *block, size_t size, size_t counted) {
    struct size_class *class = class_of(size);
    *header(block) = class->first_free - ((size_t)block + class->stride);
    class->first_free = (long)block;
    class->idle += class->stride;
    count_freed(counted);
    unlock();
}

/* Large blocks */

INLINE size_t mapped_length(size_t size) { return FIRST_BLOCK + size + ALIGNMENT; }

INLINE void *marked(void *block, size_t mark, size_t size) {
    *header(block) = mark + size;
    return block;
}

INLINE void *take_large(size_t size, size_t counted, size_t replaced) {
    if (size >= SIZE_LIMIT) return out_of_memory();
    long start = map_unless(0, mapped_length(size));
    lock();
    if (start < 0) return try_again(size, counted, replaced);
    count(counted, replaced);
    unlock();
    return marked((char *)start + FIRST_BLOCK, PLAIN, size);
}

/* NULL if the kernel cannot do it, as when madvise or mprotect has split the mapping. */
INLINE void *resize_large(void *block, size_t old_size, size_t size) {
    if (size >= SIZE_LIMIT) return NULL;
    long start = (long)block - FIRST_BLOCK;
    start = system_call(SYS_mremap, start, mapped_length(old_size), mapped_length(size), MREMAP_MAYMOVE);
    if (start < 0) return NULL;
    lock_and_count(size, old_size);
    return marked((char *)start + FIRST_BLOCK, PLAIN, size);
}

/* Blocks of any kind */

NOINLINE void *take_any(size_t size, size_t counted, size_t replaced) {
    if (unlikely(size > LARGEST_SMALL)) return take_large(size, counted, replaced);
    lock();
    return take_small(size, counted, replaced);
}

INLINE size_t size_of(const void *block) {
    size_t word = *header(block), size = word % SIZE_LIMIT;
    if (word - size != PLAIN && word - size != ALIGNED) not_a_block();
    return size;
}

INLINE void release(void *block, size_t counted) {
    if (*header(block) >= ALIGNED) {
        *header(block) = 0;
        block = (void *)header(block)[-1];
    }
    size_t size = size_of(block);
    if (size <= LARGEST_SMALL) {
        lock();
        release_small(block, size, counted);
        return;
    }
    system_call(SYS_munmap, (long)block - FIRST_BLOCK, mapped_length(size), 0, 0);
    lock();
    count_freed(counted);
    unlock();
}

/* memcpy and memset choose their path by address, so blocks are copied and zeroed here. Both go on to a whole
   step of ALIGNMENT from the header, which every block has room for. The header itself must stay in use. */
typedef long vector __attribute__((vector_size(ALIGNMENT / 2), aligned(HEADER), may_alias));

INLINE void copy(void *to, const void *from, size_t size) {
    volatile vector *target = (vector *)header(to), *source = (vector *)header(from);
    PRICE(57);
    *(volatile long *)to = *(const long *)from;
    target[1] = source[1];
    for (size_t at = 2; at * sizeof(vector) < HEADER + size; at += 2) {
        PRICE(11);
        target[at] = source[at];
        target[at + 1] = source[at + 1];
    }
}

INLINE void zero(void *block, size_t size) {
    volatile vector *target = (vector *)header(block);
    PRICE(19);
    *(volatile long *)block = 0;
    target[1] = (vector){0};
    for (size_t at = 2; at * sizeof(vector) < HEADER + size; at += 2) {
        PRICE(5);
        target[at] = (vector){0};
        target[at + 1] = (vector){0};
    }
}

/* For a meter to call before a region, so that one which needs little memory never pays for giving back. */
EXPORT void pytest_pmu_make_room(void) {
    lock();
    give_back_if_nearly_due();
    unlock();
}

/* The C library's interface */

/* malloc and free leave all but the common case to other functions, and so have fewer registers to save. */
NOINLINE void free_any(void *block) { release(block, size_of(block)); }

EXPORT void *malloc(size_t size) {
    if (unlikely(size > LARGEST_SMALL || !try_lock())) return take_any(size, size, 0);
    return take_small(size, size, 0);
}

EXPORT void free(void *block) {
    if (!block) {
        PRICE(3);
        return;
    }
    size_t size = *header(block) - PLAIN;
    if (unlikely(size > LARGEST_SMALL || !try_lock())) free_any(block);
    else release_small(block, size, size);
}

EXPORT void *calloc(size_t items, size_t item_size) {
    size_t size;
    if (__builtin_mul_overflow(items, item_size, &size)) return out_of_memory();
    void *block = take_any(size, size, 0);
    if (block && size <= LARGEST_SMALL) zero(block, size);
    return block;
}

EXPORT void *realloc(void *block, size_t size) {
    PRICE(19);
    if (!block) return malloc(size);
    if (!size) {
        free(block);
        return NULL;
    }
    size_t old_size = size_of(block);
    if (*header(block) < ALIGNED) {
        if (old_size > LARGEST_SMALL && size > LARGEST_SMALL) {
            void *resized = resize_large(block, old_size, size);
            if (resized) return resized;
        }
        if (old_size <= LARGEST_SMALL && size <= LARGEST_SMALL && class_of(size) == class_of(old_size)) {
            lock_and_count(size, old_size);
            return marked(block, PLAIN, size);
        }
    }
    void *moved = take_any(size, size, old_size);
    if (!moved) return NULL;
    copy(moved, block, size < old_size ? size : old_size);
    release(block, 0);
    return moved;
}

EXPORT void *reallocarray(void *block, size_t items, size_t item_size) {
    size_t size;
    return __builtin_mul_overflow(items, item_size, &size) ? out_of_memory() : realloc(block, size);
}

/* As in glibc, an alignment that is no power of two is rounded up to one. */
EXPORT void *memalign(size_t alignment, size_t size) {
    if (alignment <= ALIGNMENT) return malloc(size);
    if (alignment >= SIZE_LIMIT || size >= SIZE_LIMIT) return out_of_memory();
    PRICE(25);
    alignment = 2UL << (63 ^ __builtin_clzl(alignment - 1));
    char *outer = take_any(size + alignment, size, 0);
    if (!outer) return NULL;
    void *block = (void *)(((size_t)outer + alignment) & -alignment);
    header(block)[-1] = (size_t)outer;
    return marked(block, ALIGNED, size);
}

EXPORT int posix_memalign(void **result, size_t alignment, size_t size) {
    if (alignment < sizeof(void *) || alignment & (alignment - 1)) return EINVAL;
    void *block = memalign(alignment, size);
    if (!block) return ENOMEM;
    *result = block;
    return 0;
}

EXPORT void *aligned_alloc(size_t alignment, size_t size) { return memalign(alignment, size); }

EXPORT void *valloc(size_t size) { return memalign(getpagesize(), size); }

EXPORT void *pvalloc(size_t size) {
    size_t page = getpagesize();
    return size < SIZE_LIMIT ? valloc((size + page - 1) & -page) : out_of_memory();
}

EXPORT size_t malloc_usable_size(void *block) { return block ? size_of(block) : 0; }

/* There is nothing to tune or trim, and of the statistics only the bytes in use are kept. */

EXPORT int mallopt(int parameter, int value) {
    (void)parameter, (void)value;
    return 1;
}

EXPORT int malloc_trim(size_t pad) {
    (void)pad;
    return 0;
}

#define MALLINFO_FIELDS arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost
struct mallinfo { int MALLINFO_FIELDS; };
struct mallinfo2 { size_t MALLINFO_FIELDS; };

EXPORT struct mallinfo mallinfo(void) {
    return (struct mallinfo){.arena = counts.live, .uordblks = counts.live};
}

EXPORT struct mallinfo2 mallinfo2(void) {
    return (struct mallinfo2){.arena = counts.live, .uordblks = counts.live};
}
