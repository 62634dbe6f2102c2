/* Writes the input: the same file for the same number of rows, on any machine. */
#include "common/util.h"
#include "scan.h"

enum {
    STATIONS = 400
};

static uint32_t next_random(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(state >> 32);
}

void generate(const char *path, long rows)
{
    static char names[STATIONS][16];
    for (size_t station = 0; station < STATIONS; station++)
        for (size_t i = 0, length = 4 + next_random() % 9; i < length; i++)
            names[station][i] = (char)((i ? 'a' : 'A') + next_random() % 26);

    FILE *file = fopen(path, "w");
    if (!file)
        err(1, "%s", path);
    for (long row = 0; row < rows; row++) {
        const char *name = names[next_random() % STATIONS];
        int tenths = (int)(next_random() % 1999) - 999;
        fprintf(file, "%s;%s%d.%d\n", name, tenths < 0 ? "-" : "", abs(tenths) / 10,
                abs(tenths) % 10);
    }
    if (ferror(file) || fclose(file))
        err(1, "%s", path);
}
