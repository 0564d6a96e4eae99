/* Reading the program's memory through pointers that may be stale or garbage. A fault would end valgrind. */
#ifndef MEMORY_H
#define MEMORY_H

#include "tool.h"

enum { PAGE_BITS = 12, KNOWN_PAGES = 1024 };

/* Of each page that is known to be readable, the address of its last byte. */
extern Addr readable_pages[KNOWN_PAGES];

void memory_init(void);
void memory_trust_file_at(Addr address);
Bool memory_is_in_trusted_file(Addr address);
Bool memory_check_page(Addr address);
Bool memory_is_readable(Addr address, SizeT size);

/* The aligned word that holds the address, or 0 if it cannot be read. */
static inline UWord peek(Addr address) {
    Bool known = readable_pages[(address >> PAGE_BITS) % KNOWN_PAGES] == (address | ((1 << PAGE_BITS) - 1));
    return LIKELY(known) || memory_check_page(address) ? *(const UWord *)(address & ~(Addr)7) : 0;
}

#endif
