/* A cost of a known kind, to make one twin differ from the other. */
#include <sys/mman.h>

#include "common/util.h"
#include "resp.h"

enum {
    PAGE = 4096
};

static long planted_faults, planted_work, planted_bytes;
static volatile char *pages;

void plant(long faults, long work, long memory)
{
    planted_bytes = memory;
    planted_faults = faults;
    planted_work = work;
    if (faults)
        pages = page_aligned((size_t)faults * PAGE);
}

void *planted_memory(void)
{
    return planted_bytes ? page_aligned((size_t)planted_bytes) : NULL;
}

void pay_planted_cost(void)
{
    /* Each turn waits for the last one's product, so its time is the same on every run. */
    for (unsigned long turn = 0, product = 3; turn < (unsigned long)planted_work; turn++) {
        product *= product;
        __asm__ volatile("" : "+r"(product));
    }
    if (!planted_faults)
        return;
    SYS(madvise((void *)pages, (size_t)planted_faults * PAGE, MADV_DONTNEED));
    for (long page = 0; page < planted_faults; page++)
        pages[page * PAGE] = 1;
}
