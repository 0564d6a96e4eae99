/* Giving the memory of free small blocks back to the system, since no other size class can reuse it.
 *
 * This is the one part of the allocator whose cost depends on the heap's history. Under valgrind it is free,
 * since it has no prices (see price.h). On a PMU its cost is added to the noise.
 */
#define _GNU_SOURCE
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "blocks.h"

enum {
    /* The heap may grow by this, and by half of its size, between two times. */
    LEAST_ROOM = 48 << 20,
    /* Less is not worth a look at every block of a class. */
    LEAST_IDLE = 128 << 10,
    /* Upper bounds, in instructions, for any compiler. */
    COST_OF_A_CALL = 2000,
    COST_OF_A_BLOCK = 25,
    COST_OF_A_RUN = 80,
};

long room = LEAST_ROOM;
static long allowed = LEAST_ROOM; /* less `room`, it is the bytes of the small blocks that are in use or idle */

/* An upper bound on the instructions that this file has run. */
EXPORT unsigned long pytest_pmu_cost_of_giving_back;

INLINE int is_free(long block) { return *header((void *)block) - PLAIN >= SIZE_LIMIT; }

/* Makes a list of the free blocks from `block` on, and returns where they end. */
INLINE long join_run(long block, long end, long stride) {
    for (; block < end && is_free(block); block += stride)
        if (*header((void *)block)) *header((void *)block) = 0; /* a needless write would make it resident */
    return block;
}

/* The pages read as zeros afterwards, which is what their headers hold. */
INLINE void list_run(struct size_class *class, long start, long end, long page) {
    long from = (start - HEADER + page - 1) & -page, to = (end - HEADER) & -page;
    if (from < to) system_call(SYS_madvise, from, to - from, MADV_DONTNEED, 0);
    *header((void *)(end - class->stride)) = class->first_free - end;
    class->first_free = start;
    pytest_pmu_cost_of_giving_back += COST_OF_A_RUN;
}

/* Lists the free blocks anew, and unmaps the chunks that have no others. */
INLINE void give_back_class(struct size_class *class, long page) {
    long stride = class->stride, length = class->last + stride;
    class->first_free = 0;
    for (volatile long *link = &class->chunks; *link;) {
        long chunk = *link, end = chunk + length;
        volatile long *own_link = (long *)(chunk - CHUNK_LINK);
        pytest_pmu_cost_of_giving_back += COST_OF_A_RUN + COST_OF_A_BLOCK * (length / stride);
        long start = chunk, after = join_run(start, end, stride);
        if (after == end) {
            *link = *own_link;
            system_call(SYS_munmap, chunk - FIRST_BLOCK, class->mapped, 0, 0);
            continue;
        }
        while (start < end) {
            if (after > start) list_run(class, start, after, page);
            start = after + stride;
            after = join_run(start, end, stride);
        }
        link = own_link;
    }
}

/* Returns whether there was any. */
int give_back_idle_memory(void) {
    long before = allowed - room, held = before, page = getpagesize();
    for (struct size_class *class = classes; class < classes + CLASSES; class++) {
        if (class->idle < LEAST_IDLE) continue;
        held -= class->idle;
        class->idle = 0;
        give_back_class(class, page);
    }
    room = LEAST_ROOM + held / 2;
    allowed = held + room;
    pytest_pmu_cost_of_giving_back += COST_OF_A_CALL;
    return held < before;
}

void give_back_if_nearly_due(void) {
    if (room < LEAST_ROOM / 2) give_back_idle_memory();
}
