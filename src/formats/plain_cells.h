/* The inner loop of the CSV decoder: cells as the sensor writes them, eight bytes at a time. Lines have room for that.
 */
#pragma once

#include <endian.h>
#include <stdint.h>
#include <string.h>

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (uint8_t)(byte))

static inline uint64_t load_bytes(const char *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return le64toh(word);
}

/* How many bytes come before the first whose high bit is set. */
static inline unsigned bytes_before(uint64_t flags)
{
    flags &= EACH_BYTE(0x80);
    return flags ? (unsigned)__builtin_ctzll(flags) / 8 : 8;
}

/* The value of eight digits, each a byte from 0 to 9, with the first in the lowest. */
static inline uint64_t join_digits(uint64_t digits)
{
    digits = (digits * 10 + (digits >> 8U)) & UINT64_C(0x00ff00ff00ff00ff);
    digits = (digits * 100 + (digits >> 16U)) & UINT64_C(0x0000ffff0000ffff);
    return (digits * 10000 + (digits >> 32U)) & UINT64_C(0xffffffff);
}

/* Returns the end of the digits at `at`; NULL if there are none, or so many that they might not fit. */
static inline const char *plain_number(const char *at, uint64_t *value)
{
    static const uint64_t powers[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};
    const char *start = at;
    uint64_t number = 0;
    for (unsigned count = 8; count == 8; at += count) {
        uint64_t digits = load_bytes(at) ^ EACH_BYTE('0');
        count = bytes_before(digits | (digits + EACH_BYTE(0x80 - 10)));
        if (count)
            number = number * powers[count] + join_digits(digits << (64 - 8 * count));
    }
    *value = number;
    return at > start && at - start < 20 ? at : NULL;
}

/* Returns the delimiter that ends the cell; NULL unless the cell is visible ASCII that does not start with a quote. */
static inline const char *plain_text(const char *at, char delimiter)
{
    const char *start = at;
    for (unsigned count = 8; count == 8; at += count) {
        uint64_t word = load_bytes(at);
        /* A carry or borrow can flag a byte in error only after one that is flagged rightly. */
        count = bytes_before(word | (word + EACH_BYTE(1)) | (word - EACH_BYTE('!')) |
                             ((word ^ EACH_BYTE(delimiter)) - EACH_BYTE(1)));
    }
    return *at == delimiter && at > start && *start != '"' ? at : NULL;
}
