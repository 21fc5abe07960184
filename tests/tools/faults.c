/*
 * Load generator whose work is known exactly. For each line of its input it takes that many page faults, or with 0
 * keeps taking them until the next line. It answers each count but 0 with an empty line.
 */
#include <err.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void fault(char *page, long count)
{
    for (long i = 0; i < count; i++) {
        *(volatile char *)page = 1;
        madvise(page, 1, MADV_DONTNEED);
    }
}

static bool has_input(void)
{
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) != 0;
}

int main(void)
{
    setvbuf(stdin, NULL, _IONBF, 0);
    setvbuf(stdout, NULL, _IOLBF, 0);
    /* So that its own pages seldom fault. */
    if (mlockall(MCL_CURRENT) < 0)
        err(1, "cannot lock its memory");
    char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        err(1, "cannot map a page");

    for (char line[32]; fgets(line, sizeof line, stdin);) {
        long count = strtol(line, NULL, 10);
        fault(page, count);
        while (!count && !has_input())
            fault(page, 16);
        if (count)
            putchar('\n');
    }
    return 0;
}
