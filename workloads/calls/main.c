/* A program without frame pointers, each of whose functions has one kind of cost.
 *
 *     calls ROUNDS STEP[=SIZE]...
 *
 * Each round takes every step. It prints the CPU time of each step, by the thread's own clock.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/util.h"

#define FUNCTION __attribute__((noipa)) static void

enum {
    PAGE = 4096,
    BLOCK = 1 << 18,
    MOST_STEPS = 16
};

static char block[BLOCK];
static int zeros;

/* Each turn waits for the last one's product, so its time is the same on every run. */
static inline __attribute__((always_inline)) void multiply(long turns)
{
    for (unsigned long turn = 0, product = 3; turn < (unsigned long)turns; turn++) {
        product *= product;
        __asm__ volatile("" : "+r"(product));
    }
}

FUNCTION parse_request(long thousands)
{
    multiply(thousands * 1000);
}

FUNCTION rehash_table(long thousands)
{
    multiply(thousands * 1000);
}

FUNCTION clear_buffer(long times)
{
    while (times--)
        memset(block, (int)times, BLOCK);
}

FUNCTION read_zeros(long times)
{
    while (times--)
        SYS(read(zeros, block, BLOCK));
}

FUNCTION touch_pages(long count)
{
    size_t bytes = (size_t)count * PAGE;
    volatile char *pages =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    SYS(pages == MAP_FAILED ? -1 : madvise((void *)pages, bytes, MADV_NOHUGEPAGE));
    for (long page = 0; page < count; page++)
        pages[page * PAGE] = 1;
    SYS(munmap((void *)pages, bytes));
}

/* These two reach one instruction with one stack pointer, so only a return address tells them
 * apart. */
FUNCTION touch_for_reader(long count)
{
    touch_pages(count);
}

FUNCTION touch_for_writer(long count)
{
    touch_pages(count);
}

FUNCTION wait_a_moment(long microseconds)
{
    usleep((useconds_t)microseconds);
}

static const struct {
    const char *name;
    void (*take)(long size);
} STEPS[] = {
    {"parse_request", parse_request},       {"rehash_table", rehash_table},
    {"clear_buffer", clear_buffer},         {"read_zeros", read_zeros},
    {"touch_for_reader", touch_for_reader}, {"touch_for_writer", touch_for_writer},
    {"wait_a_moment", wait_a_moment},
};

struct step {
    size_t kind;
    long size;
    double seconds;
};

static struct step parse_step(char *text)
{
    const char *name = strsep(&text, "=");

    for (size_t kind = 0; kind < sizeof(STEPS) / sizeof(*STEPS); kind++)
        if (!strcmp(name, STEPS[kind].name))
            return (struct step){kind, text ? atol(text) : 1, 0};
    errx(2, "no step is called %s", name);
}

static double cpu_seconds(void)
{
    struct timespec now;

    SYS(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now));
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

FUNCTION take_rounds(long rounds, struct step *steps, int count)
{
    while (rounds--)
        for (struct step *step = steps; step < steps + count; step++) {
            double before = cpu_seconds();

            STEPS[step->kind].take(step->size);
            step->seconds += cpu_seconds() - before;
        }
}

int main(int argc, char **argv)
{
    struct step steps[MOST_STEPS];
    int count = argc - 2;

    if (count < 1 || count > MOST_STEPS)
        errx(2, "usage: calls ROUNDS STEP[=SIZE]...");
    for (int at = 0; at < count; at++)
        steps[at] = parse_step(argv[at + 2]);
    zeros = SYS(open("/dev/zero", O_RDONLY));
    take_rounds(atol(argv[1]), steps, count);
    for (int at = 0; at < count; at++)
        printf("%s\"%s\": %.6f", at ? ", " : "{", STEPS[steps[at].kind].name, steps[at].seconds);
    puts("}");
}
