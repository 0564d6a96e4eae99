/* What the allocator has counted since the process began. A valgrind tool can include this file too. */
#ifndef PYTEST_PMU_ALLOCATOR_H
#define PYTEST_PMU_ALLOCATOR_H

/* Bytes are those asked for, without headers and rounding. The symbol is pytest_pmu_heap. */
struct heap_counts {
    unsigned long calls; /* that returned a block: malloc, calloc, realloc and the aligned ones */
    unsigned long bytes; /* of all those calls */
    unsigned long live;  /* in the blocks that are not yet freed */
    unsigned long peak;  /* the most that was live. A reader sets it to `live` to start a new span. */
};

#endif
