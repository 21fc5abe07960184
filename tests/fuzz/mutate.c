/* Stands in for libFuzzer under any compiler. `PROGRAM ROUNDS FILE...` runs each file, and seeded mutations of it. */
#include "fuzz.h"

#include <sensor/base/files.h>
#include <sensor/base/parse.h>

#include <fcntl.h>
#include <sys/param.h>

enum {
    MAX_INPUT_BYTES = 65536,
    MAX_EDITS = 4,
    MAX_SPAN = 32,
};

static size_t random_below(size_t bound)
{
    static unsigned short seed[3] = {1, 2, 3};
    return (size_t)nrand48(seed) % bound;
}

/* Changes a byte, cuts a span out, or repeats one. Returns the new size. */
static size_t edit(uint8_t *data, size_t size)
{
    size_t at = random_below(size);
    size_t span = 1 + random_below(MIN(size - at, (size_t)MAX_SPAN));
    switch (random_below(4)) {
    case 0:
        data[at] = (uint8_t)random_below(256);
        return size;
    case 1:
        data[at] = data[random_below(size)];
        return size;
    case 2:
        memmove(data + at, data + at + span, size - at - span);
        return size - span;
    default:
        memmove(data + at + span, data + at, size - at);
        return size + span;
    }
}

static void run(const char *seed, size_t size, size_t edits)
{
    static uint8_t room[MAX_INPUT_BYTES + MAX_EDITS * MAX_SPAN];
    memcpy(room, seed, size);
    for (; edits && size; edits--)
        size = edit(room, size);
    /* A block of just this size, so that a sanitizer sees a read past its end. */
    auto_free uint8_t *input = malloc(MAX(size, 1U));
    HOLD(input);
    LLVMFuzzerTestOneInput(memcpy(input, room, size), size);
}

int main(int argc, char **argv)
{
    struct error err;
    uint64_t rounds = 0;
    auto_close int start = open(".", O_PATH | O_CLOEXEC);
    HOLD(argc > 2 && parse_u64(argv[1], &rounds, &err));
    size_t inputs = 0;
    for (int i = 2; i < argc; i++) {
        size_t size = 0;
        auto_free char *seed = file_read(start, argv[i], MAX_INPUT_BYTES, &size, &err);
        HOLD(seed);
        for (uint64_t round = 0; round <= rounds; round++, inputs++)
            run(seed, size, round ? 1 + random_below(MAX_EDITS) : 0);
    }
    printf("%zu inputs\n", inputs);
    return 0;
}
