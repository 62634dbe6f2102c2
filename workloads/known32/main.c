/* A 32-bit program that calls getppid 100 times and epoll_wait 10 times, on no descriptor.
 * It uses no C library, so that building it needs no 32-bit packages. */

#ifdef __i386__
enum {
    EXIT = 1,
    GETPPID = 64,
    EPOLL_WAIT = 256
};

static void call(long number, long argument)
{
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(argument), "c"(0), "d"(0), "S"(0) : "memory");
}
#else
enum {
    EXIT = 1,
    GETPPID = 64,
    EPOLL_WAIT = 252
};

static void call(long number, long argument)
{
    register long r7 __asm__("r7") = number, r0 __asm__("r0") = argument;
    __asm__ volatile("svc 0" : "+r"(r0) : "r"(r7) : "memory");
}
#endif

void _start(void)
{
    for (int i = 0; i < 100; i++)
        call(GETPPID, 0);
    for (int i = 0; i < 10; i++)
        call(EPOLL_WAIT, -1);
    call(EXIT, 0);
}
