/* The memory that a region takes from the allocator of ../allocator.c, in all and by Python line. */
#ifndef HEAP_H
#define HEAP_H

#include "../allocator.h"
#include "python.h"

/* The allocator's counts, and a copy from when a line was last charged. Without one, neither changes. */
extern struct heap_counts *heap, heap_charged;

static inline Bool heap_has_changed(void) {
    return (heap->bytes ^ heap_charged.bytes) | (heap->live ^ heap_charged.live);
}

void heap_begin(Addr address);
void heap_end(void);
void heap_charge(Extras *line);
ULong heap_held_at_peak(const Extras *line);

#endif
