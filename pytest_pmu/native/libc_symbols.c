/* Points glibc's own symbols for the malloc family at the preloaded allocator.
 *
 * Preloading does not reach a lookup that starts in glibc, such as ctypes.CDLL("libc.so.6").free or one by a
 * library opened with RTLD_DEEPBIND. Glibc's free would then get our blocks, and abort the process.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "allocator.h"

extern volatile struct heap_counts pytest_pmu_heap;

static const char *const NAMES[] = {
    "malloc",   "free",   "calloc",  "realloc",            "reallocarray", "posix_memalign", "aligned_alloc",
    "memalign", "valloc", "pvalloc", "malloc_usable_size", "mallinfo",     "mallinfo2",
};

static const ElfW(Phdr) *segment_of(const struct dl_phdr_info *library, ElfW(Word) type, const void *inside) {
    const ElfW(Phdr) *end = library->dlpi_phdr + library->dlpi_phnum;
    for (const ElfW(Phdr) *each = library->dlpi_phdr; each < end; each++) {
        uintptr_t offset = (uintptr_t)inside - library->dlpi_addr - each->p_vaddr;
        if (each->p_type == type && (!inside || offset < each->p_memsz)) return each;
    }
    return NULL;
}

/* The loader has turned these entries into addresses. */
static void *table(const struct dl_phdr_info *library, ElfW(Sxword) tag) {
    const ElfW(Dyn) *entry = (void *)(library->dlpi_addr + segment_of(library, PT_DYNAMIC, NULL)->p_vaddr);
    while (entry->d_tag != DT_NULL && entry->d_tag != tag) entry++;
    return entry->d_tag == tag ? (void *)entry->d_un.d_ptr : NULL;
}

static void set_address(const struct dl_phdr_info *library, ElfW(Sym) *symbol, void *address) {
    ElfW(Word) flags = segment_of(library, PT_LOAD, symbol)->p_flags;
    int protection = PROT_READ | (flags & PF_W ? PROT_WRITE : 0) | (flags & PF_X ? PROT_EXEC : 0);
    void *page = (void *)((uintptr_t)&symbol->st_value & -(uintptr_t)getpagesize());
    if (mprotect(page, 1, protection | PROT_WRITE)) return;
    symbol->st_value = (uintptr_t)address - library->dlpi_addr;
    mprotect(page, 1, protection);
}

/* Walks the name's chain in the GNU hash table, which holds every version of the symbol. */
static void redirect(const struct dl_phdr_info *library, const char *name, void *address) {
    const uint32_t *words = table(library, DT_GNU_HASH);
    if (!words) return;
    uint32_t bucket_count = words[0], first_hashed = words[1], filter_size = words[2], hash = 5381;
    const uint32_t *buckets = words + 4 + 2 * filter_size, *chains = buckets + bucket_count;
    ElfW(Sym) *symbols = table(library, DT_SYMTAB);
    const char *strings = table(library, DT_STRTAB);
    for (const char *letter = name; *letter; letter++) hash = hash * 33 + *letter;
    for (uint32_t index = buckets[hash % bucket_count]; index; index++) {
        if (!strcmp(strings + symbols[index].st_name, name)) set_address(library, symbols + index, address);
        if (chains[index - first_hashed] & 1) break;
    }
}

static int redirect_if_libc(struct dl_phdr_info *library, size_t size, void *unused) {
    (void)size, (void)unused;
    const char *slash = strrchr(library->dlpi_name, '/');
    if (!slash || strcmp(slash, "/libc.so.6")) return 0;
    for (size_t at = 0; at < sizeof NAMES / sizeof *NAMES; at++)
        redirect(library, NAMES[at], dlsym(RTLD_DEFAULT, NAMES[at]));
    return 1;
}

/* Does nothing if the process's malloc is not ours, as when this library was opened and not preloaded. */
__attribute__((constructor)) static void redirect_libc(void) {
    void *(*allocate)(size_t) = dlsym(RTLD_DEFAULT, "malloc");
    void (*release)(void *) = dlsym(RTLD_DEFAULT, "free");
    unsigned long calls = pytest_pmu_heap.calls;
    release(allocate(1));
    if (pytest_pmu_heap.calls != calls) dl_iterate_phdr(redirect_if_libc, NULL);
}
