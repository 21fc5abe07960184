/* The inner loop of the encoders: text and decimal numbers put into room that the caller has reserved. */
#pragma once

#include <stdint.h>
#include <string.h>

enum {
    NUMBER_MAX_BYTES = 20
};

#define put_literal(at, literal) ((char *)mempcpy((at), (literal), sizeof(literal) - 1))

static inline unsigned decimal_length(uint64_t value)
{
    /* clang-format off */
    static const uint64_t powers[] = {
        1U, 10U, 100U, 1000U, 10000U, 100000U, 1000000U, 10000000U, 100000000U, 1000000000U, 10000000000U,
        100000000000U, 1000000000000U, 10000000000000U, 100000000000000U, 1000000000000000U, 10000000000000000U,
        100000000000000000U, 1000000000000000000U, 10000000000000000000U,
    };
    /* clang-format on */
    /* 1233 / 4096 is just under log10(2), so the guess is right or one short. */
    unsigned guess = (unsigned)(64 - __builtin_clzll(value)) * 1233U >> 12U;
    return guess + (value >= powers[guess]);
}

/* Returns the end of what it wrote. printf would cost more than reading the counter did. */
static inline char *put_number(char *at, uint64_t value)
{
    static const char pairs[] = "00010203040506070809101112131415161718192021222324252627282930313233343536373839"
                                "40414243444546474849505152535455565758596061626364656667686970717273747576777879"
                                "8081828384858687888990919293949596979899";
    if (value < 10) {
        *at = (char)('0' + value);
        return at + 1;
    }
    char *end = at + decimal_length(value);
    for (char *pair = end; value >= 10; value /= 100) {
        pair -= 2;
        memcpy(pair, pairs + value % 100 * 2, 2);
    }
    if (value)
        *at = (char)('0' + value);
    return end;
}
