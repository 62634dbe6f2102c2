/* The ground truth: named counters in memory that child processes share. */
#include "known.h"

#define CAPACITY 96

static struct fact {
    char key[40];
    long value;
} * facts;

void truth_init(void)
{
    facts = mmap(NULL, CAPACITY * sizeof(*facts), PROT_READ | PROT_WRITE,
                 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (facts == MAP_FAILED)
        err(1, "mmap");
}

long *truth(const char *key)
{
    for (struct fact *fact = facts; fact < facts + CAPACITY - 1; fact++) {
        if (!fact->key[0])
            snprintf(fact->key, sizeof(fact->key), "%s", key);
        if (!strcmp(fact->key, key))
            return &fact->value;
    }
    errx(1, "too many facts");
}

void truth_print(void)
{
    for (struct fact *fact = facts; fact->key[0]; fact++)
        printf("%s\"%s\": %ld", fact == facts ? "{" : ", ", fact->key, fact->value);
    puts("}");
    fflush(stdout);
}
