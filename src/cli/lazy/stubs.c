/* Stands in for the functions of the large libraries, and loads each library at its first call (LazyLibraries.cmake).
 */
#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>

struct lazy_function {
    void (*_Atomic address)(void); /* where its stub jumps to: at first lazy_enter() */
    const char *name;
    const char *library;
    const char *version; /* or "" */
};

#define HIDDEN __attribute__((visibility("hidden")))
#define FUNCTION(name, code)                                                                                           \
    __asm__(".pushsection .text\n.balign 16\n.globl " name "\n.hidden " name "\n.type " name ", %function\n" name      \
            ":\n" code ".size " name ", . - " name "\n.popsection");

/*
 * A stub leaves its struct lazy_function in a register that no call uses. lazy_enter() saves those that hold arguments,
 * has the function bound, and jumps to it.
 */
// clang-format off
#ifdef __x86_64__
#define STUB(name) FUNCTION(name, "endbr64\n lea lazy_" name "(%rip), %r11\n jmp *(%r11)\n")
FUNCTION("lazy_enter",
         "endbr64\n"
         ".irp r, rax, rdi, rsi, rdx, rcx, r8, r9\n push %\\r\n .endr\n"
         "sub $128, %rsp\n"
         ".irp n, 0, 1, 2, 3, 4, 5, 6, 7\n movups %xmm\\n, 16 * \\n(%rsp)\n .endr\n"
         "mov %r11, %rdi\n call lazy_bind\n mov %rax, %r11\n"
         ".irp n, 0, 1, 2, 3, 4, 5, 6, 7\n movups 16 * \\n(%rsp), %xmm\\n\n .endr\n"
         "add $128, %rsp\n"
         ".irp r, r9, r8, rcx, rdx, rsi, rdi, rax\n pop %\\r\n .endr\n"
         "jmp *%r11\n")
#else
/* "hint 34" is the landing pad of branch protection. */
#define STUB(name) \
    FUNCTION(name, "hint 34\n adrp x16, lazy_" name "\n add x16, x16, :lo12:lazy_" name "\n ldar x17, [x16]\n br x17\n")
FUNCTION("lazy_enter",
         "hint 34\n stp x29, x30, [sp, -224]!\n mov x29, sp\n"
         ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8\n str x\\n, [sp, 16 + 8 * \\n]\n .endr\n"
         ".irp n, 0, 1, 2, 3, 4, 5, 6, 7\n str q\\n, [sp, 96 + 16 * \\n]\n .endr\n"
         "mov x0, x16\n bl lazy_bind\n mov x17, x0\n"
         ".irp n, 0, 1, 2, 3, 4, 5, 6, 7\n ldr q\\n, [sp, 96 + 16 * \\n]\n .endr\n"
         ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8\n ldr x\\n, [sp, 16 + 8 * \\n]\n .endr\n"
         "ldp x29, x30, [sp], 224\n br x17\n")
#endif
// clang-format on

HIDDEN void lazy_enter(void);
HIDDEN void *lazy_bind(struct lazy_function *function);

#define LAZY(name, library, version)                                                                                   \
    HIDDEN struct lazy_function lazy_##name = {lazy_enter, #name, library, version};                                   \
    STUB(#name)
#include <lazy_functions.h>
#undef LAZY

static void *look_up(const struct lazy_function *function)
{
    void *preloaded = dlsym(RTLD_DEFAULT, function->name);
    void *library = preloaded ? NULL : dlopen(function->library, RTLD_LAZY | RTLD_GLOBAL);
    if (!library)
        return preloaded;
    return *function->version ? dlvsym(library, function->name, function->version) : dlsym(library, function->name);
}

/* A library that is missing ends the program, as it would have at the start. */
void *lazy_bind(struct lazy_function *function)
{
    int cause = errno;
    void *address = look_up(function);
    if (!address) {
        log_error("cannot load %s: %s", function->library, dlerror());
        log_flush(false);
        _exit(STATUS_UNSUPPORTED);
    }
    function->address = (void (*)(void))address;
    errno = cause;
    return address;
}
