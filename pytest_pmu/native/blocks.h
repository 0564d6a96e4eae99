/* How the allocator's blocks lie in memory.
 *
 * Every block has a header word before it. A small block belongs to a size class with one list of free
 * blocks. The header of a free block holds the gap from its end to the next free one, so fresh memory,
 * which is all zeros, is a list already: taking a new block and reusing an old one are the same code.
 * A class maps a chunk of blocks at a time. A large block is a mapping of its own.
 */
#ifndef PYTEST_PMU_BLOCKS_H
#define PYTEST_PMU_BLOCKS_H

#include <stddef.h>

#include "branchless.h"

#define EXPORT __attribute__((visibility("default")))
#define HIDDEN __attribute__((visibility("hidden")))

enum {
    HEADER = sizeof(long),
    /* String functions work in vectors of this size, and their path depends on the offset within one. */
    ALIGNMENT = 32,
    /* The offset of a mapping's first block. Long copies and scans align themselves to as much. */
    FIRST_BLOCK = 256,
    /* Before a chunk's first block: that of the class's previous chunk. */
    CHUNK_LINK = 2 * HEADER,
    LARGEST_SMALL = 128 * 1024 - HEADER,
    CLASSES = 44,
};

/* A header in use is the size asked for, plus one of these marks. No gap in a list looks like one. */
#define PLAIN (0x5a10UL << 48)
#define ALIGNED (0x5a11UL << 48) /* lies inside a plain block, whose address is in the word before */
#define SIZE_LIMIT (1UL << 48)

struct size_class {
    volatile long first_free; /* not positive when the list is empty */
    size_t stride;            /* from one block to the next */
    size_t mapped;            /* at a time, for a chunk of blocks: 128 kB to 1 MB */
    size_t last;              /* from a chunk's first block to its last */
    volatile long chunks;     /* the first block of the latest chunk, or 0 */
    long idle;                /* the bytes of the free blocks that are still resident */
} __attribute__((aligned(64)));

/* All of these need the allocator's lock. */
HIDDEN extern struct size_class classes[CLASSES];
/* By how many bytes the small blocks, in use or idle, may grow before `give_back_idle_memory` is due. */
HIDDEN extern long room;
HIDDEN int give_back_idle_memory(void);
HIDDEN void give_back_if_nearly_due(void);

INLINE volatile size_t *header(const void *block) { return (size_t *)block - 1; }

INLINE long system_call(long number, long a, long b, long c, long d) {
    return system_call_unless(0, number, a, b, c, d);
}

#endif
