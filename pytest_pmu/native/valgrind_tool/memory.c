#include "memory.h"

#include "pub_tool_aspacemgr.h"

Addr readable_pages[KNOWN_PAGES];

/* A mapped file faults beyond its end, so only the interpreter's own is read. */
static struct {
    ULong device, inode;
} trusted;

static void forget(Addr start, SizeT size) {
    UWord first = start >> PAGE_BITS, last = (start + size) >> PAGE_BITS;
    for (UWord page = first; page <= last && page < first + KNOWN_PAGES; page++)
        readable_pages[page % KNOWN_PAGES] = 0;
}

static void protected(Addr start, SizeT size, Bool r UNUSED, Bool w UNUSED, Bool x UNUSED) {
    forget(start, size);
}

static void mapped(Addr start, SizeT size, Bool r UNUSED, Bool w UNUSED, Bool x UNUSED, ULong info UNUSED) {
    forget(start, size);
}

static void moved(Addr from UNUSED, Addr to, SizeT size) { forget(to, size); }

/* A child lacks the pages that were marked MADV_DONTFORK, but no Python object lies in those. */
void memory_init(void) {
    VG_(track_die_mem_munmap)(forget);
    VG_(track_die_mem_brk)(forget);
    VG_(track_change_mem_mprotect)(protected);
    VG_(track_new_mem_mmap)(mapped);
    VG_(track_copy_mem_remap)(moved);
}

void memory_trust_file_at(Addr address) {
    const NSegment *segment = VG_(am_find_nsegment)(address);
    if (segment && segment->kind == SkFileC) {
        trusted.device = segment->dev;
        trusted.inode = segment->ino;
    }
}

Bool memory_is_in_trusted_file(Addr address) {
    const NSegment *segment = VG_(am_find_nsegment)(address);
    return segment && segment->kind == SkFileC && segment->dev == trusted.device &&
           segment->ino == trusted.inode;
}

Bool memory_check_page(Addr address) {
    const NSegment *segment = address >> PAGE_BITS ? VG_(am_find_nsegment)(address) : NULL;
    if (!segment || !segment->hasR || !(segment->kind == SkAnonC || memory_is_in_trusted_file(address)))
        return False;
    readable_pages[(address >> PAGE_BITS) % KNOWN_PAGES] = address | ((1 << PAGE_BITS) - 1);
    return True;
}

Bool memory_is_readable(Addr address, SizeT size) {
    if (address + size < address)
        return False;
    for (UWord page = address >> PAGE_BITS; page << PAGE_BITS < address + size; page++)
        if (!memory_check_page(page << PAGE_BITS))
            return False;
    return True;
}
