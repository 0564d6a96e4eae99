/* Our valgrind tool counts no instruction of the allocator's library, but adds each price that is passed.
 * Counts under valgrind therefore stay the same with any compiler, and when the library is changed.
 *
 * A price is about what gcc 12 makes of that code on x86-64. Changing one makes baselines not comparable.
 */
#ifndef PYTEST_PMU_PRICE_H
#define PYTEST_PMU_PRICE_H

/* A price is the constant in an instruction that does nothing. */
#if defined(__x86_64__)

#define PRICE(instructions) __asm__ volatile(".byte 0x0f, 0x1f, 0x80; .long " #instructions) /* nopl N(%rax) */

static inline unsigned price_in(const unsigned char *code) {
    return code[0] == 0x0f && code[1] == 0x1f && code[2] == 0x80 ? code[3] | code[4] << 8 : 0;
}

#else

#define PRICE(instructions) __asm__ volatile("movz xzr, " #instructions)

static inline unsigned price_in(const unsigned char *code) {
    unsigned word = *(const unsigned *)code;
    return (word & 0xffe0001f) == 0xd280001f ? word >> 5 & 0xffff : 0;
}

#endif

#endif
