/* The allocator tells how much memory is live, and not which block was freed. So what each bytecode adds is
 * kept on a stack, and a fall is taken from a recent entry of just that size, or else from the latest ones. */
#include "heap.h"

#include "pub_tool_aspacemgr.h"
#include "pub_tool_vki.h"

enum { RECENT = 8, MOST_ENTRIES = 1 << 22 };

typedef struct {
    Extras *line;
    ULong size;
} Entry;

static struct heap_counts none;
struct heap_counts *heap = &none, heap_charged;

static struct heap_counts at_begin;
static Entry *entries;
static UWord depth, capacity;
/* Copying what every line holds at each new peak would be slow. A line copies its own when it next changes,
 * and knows from its `peak_number` whether there has been a peak since it last did. */
static ULong peak_number;

void heap_begin(Addr address) {
    Bool valid = address && VG_(am_is_valid_for_client)(address, sizeof *heap, VKI_PROT_WRITE);
    heap = valid ? (struct heap_counts *)address : &none;
    heap->peak = heap->live;
    at_begin = heap_charged = *heap;
    depth = peak_number = 0;
}

void heap_end(void) {
    counts[ALLOCATED_BYTES] = heap->bytes - at_begin.bytes;
    counts[PEAK_BYTES] = heap->peak - at_begin.live;
    counts[RETAINED_BYTES] = heap->live - at_begin.live;
}

ULong heap_held_at_peak(const Extras *line) {
    return line->peak_number == peak_number ? line->held_at_peak : line->held;
}

static void change_held(Extras *line, Long change) {
    line->held_at_peak = heap_held_at_peak(line);
    line->peak_number = peak_number;
    line->held += change;
}

static void hold(Extras *line, ULong size) {
    if (depth == MOST_ENTRIES)
        line = entries[depth - 1].line;
    change_held(line, size);
    /* Small blocks of one line share an entry, so that a long loop does not fill the stack. */
    if (depth && entries[depth - 1].line == line && (size < 1024 || depth == MOST_ENTRIES)) {
        entries[depth - 1].size += size;
        return;
    }
    if (depth == capacity) {
        capacity = capacity * 2 + 1024;
        entries = VG_(realloc)("entries", entries, capacity * sizeof *entries);
    }
    entries[depth++] = (Entry){line, size};
}

static void release(ULong size) {
    for (UWord at = depth; at-- && at + RECENT >= depth;) {
        if (entries[at].size == size) {
            change_held(entries[at].line, -size);
            for (depth--; at < depth; at++)
                entries[at] = entries[at + 1];
            return;
        }
    }
    while (size && depth) {
        Entry *latest = &entries[depth - 1];
        ULong part = size < latest->size ? size : latest->size;
        change_held(latest->line, -part);
        size -= part;
        latest->size -= part;
        depth -= !latest->size;
    }
}

void heap_charge(Extras *line) {
    line->allocated += heap->bytes - heap_charged.bytes;
    if (heap->peak > heap_charged.peak) {
        /* The peak may have passed within the bytecode, as that of a temporary array does. */
        peak_number++;
        change_held(line, 0);
        line->held_at_peak += heap->peak - heap_charged.live;
    }
    if (heap->live > heap_charged.live)
        hold(line, heap->live - heap_charged.live);
    else if (heap->live < heap_charged.live)
        release(heap_charged.live - heap->live);
    heap_charged = *heap;
}
