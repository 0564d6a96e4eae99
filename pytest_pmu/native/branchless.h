/* Choices that run the same instructions and branches either way. A compiler would not keep to that. */
#ifndef PYTEST_PMU_BRANCHLESS_H
#define PYTEST_PMU_BRANCHLESS_H

#define INLINE static inline __attribute__((always_inline))

#if defined(__x86_64__)

INLINE long if_positive(long tested, long then, long otherwise) {
    __asm__("test %1, %1; cmovg %2, %0" : "+r"(otherwise) : "r"(tested), "r"(then) : "cc");
    return otherwise;
}

INLINE long larger(long a, long b) {
    __asm__("cmp %1, %0; cmovl %1, %0" : "+r"(a) : "r"(b) : "cc");
    return a;
}

/* Makes the system call unless `skip` is positive, and returns anything if it is. The fifth argument is
   -1 and the sixth 0, as an anonymous mmap needs. An error is returned as -errno. */
INLINE long system_call_unless(long skip, long number, long a, long b, long c, long d) {
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = -1, r9 __asm__("r9") = 0;
    __asm__ volatile("test %1, %1; jg 1f; syscall; jmp 2f; 1: nop; jmp 2f; 2:"
                     : "+a"(number)
                     : "r"(skip), "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "cc", "memory");
    return number;
}

#elif defined(__aarch64__)

INLINE long if_positive(long tested, long then, long otherwise) {
    __asm__("cmp %1, 0; csel %0, %2, %0, gt" : "+r"(otherwise) : "r"(tested), "r"(then) : "cc");
    return otherwise;
}

INLINE long larger(long a, long b) {
    __asm__("cmp %0, %1; csel %0, %1, %0, lt" : "+r"(a) : "r"(b) : "cc");
    return a;
}

INLINE long system_call_unless(long skip, long number, long a, long b, long c, long d) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = -1, x5 __asm__("x5") = 0;
    __asm__ volatile("cmp %1, 0; b.gt 1f; svc 0; b 2f; 1: nop; b 2f; 2:"
                     : "+r"(x0)
                     : "r"(skip), "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "cc", "memory");
    return x0;
}

#else
#error "the allocator is written for x86-64 and aarch64"
#endif

#endif
