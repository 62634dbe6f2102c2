/* The parser and the table of stations, which every reader shares. */
#include "common/util.h"
#include "scan.h"

/* The most that the parser looks at, from the start of a line. */
enum {
    LOOKAHEAD_BYTES = 32
};
static const uint64_t ONES = 0x0101010101010101u;

static inline struct station *find(struct stations *stations, uint64_t head, uint64_t tail)
{
    for (uint64_t slot = (head ^ tail) * 0x9e3779b97f4a7c15u >> (64 - SLOT_BITS);; slot++) {
        struct station *station = &stations->slots[slot % SLOTS];
        if (!station->count) {
            if (++stations->used > SLOTS / 2)
                errx(1, "more than %d stations", SLOTS / 2);
            *station = (struct station){0, 0, INT32_MAX, INT32_MIN, {head, tail}};
        }
        if (station->name[0] == head && station->name[1] == tail)
            return station;
    }
}

static void add(struct station *station, int64_t sum, int64_t count, int32_t min, int32_t max)
{
    station->sum += sum;
    station->count += count;
    station->min = min < station->min ? min : station->min;
    station->max = max > station->max ? max : station->max;
}

/* Ones in the bytes before a little-endian word's first semicolon; all ones if it has none. */
static uint64_t before_semicolon(uint64_t word)
{
    uint64_t others = word ^ ONES * ';', found = (others - ONES) & ~others & ONES << 7;
    return ((found & -found) >> 7) - 1;
}

/* Adds one line and returns its length. Branch-free, so that parsing hides little of the I/O. */
static inline size_t scan_line(struct stations *stations, const char *line)
{
    uint64_t words[2];
    memcpy(words, line, sizeof(words));
    uint64_t head = before_semicolon(words[0]), tail = before_semicolon(words[1]) & -(head >> 63);
    size_t name_bytes = ((head & ONES) + (tail & ONES)) * ONES >> 56;
    const char *at = line + name_bytes + 1;

    int negative = at[0] == '-';
    at += negative;
    int wide = at[1] != '.';
    int tenths = wide * (at[0] - '0') * 100 + (at[wide] - '0') * 10 + at[wide + 2] - '0';
    if (tail >> 63 || at[wide + 1] != '.' || at[wide + 3] != '\n')
        errx(1, "a line is not NAME;TEMPERATURE: make the file with `scan generate`");
    tenths *= 1 - 2 * negative;
    add(find(stations, words[0] & head, words[1] & tail), tenths, 1, tenths, tenths);
    return (size_t)(at + wide + 4 - line);
}

void stations_scan(struct stations *stations, const char *block, size_t length, bool starts_file)
{
    const char *end = block + length, *line = block;
    if (!starts_file) {
        const char *newline = memchr(block, '\n', length);
        line = newline ? newline + 1 : end;
    }
    while (end - line >= LOOKAHEAD_BYTES && line - block <= BLOCK_BYTES)
        line += scan_line(stations, line);
    while (line < end && line - block <= BLOCK_BYTES) {
        char padded[LOOKAHEAD_BYTES] = "";
        line += scan_line(stations, memcpy(padded, line, (size_t)(end - line)));
    }
}

void stations_merge(struct stations *total, const struct stations *part)
{
    for (const struct station *from = part->slots; from < part->slots + SLOTS; from++)
        if (from->count)
            add(find(total, from->name[0], from->name[1]), from->sum, from->count, from->min,
                from->max);
}

static int by_name(const void *left, const void *right)
{
    const struct station *first = left, *second = right;
    return memcmp(first->name, second->name, sizeof(first->name));
}

/* Sorts the table in place, so it cannot be searched afterwards. */
void stations_print(struct stations *stations)
{
    struct station *slots = stations->slots;
    size_t used = 0;
    for (size_t slot = 0; slot < SLOTS; slot++)
        if (slots[slot].count)
            slots[used++] = slots[slot];
    qsort(slots, used, sizeof(*slots), by_name);
    for (const struct station *station = slots; station < slots + used; station++)
        printf("%s %.1f %.4f %.1f %lld\n", (const char *)station->name, station->min / 10.0,
               (double)station->sum / (double)station->count / 10, station->max / 10.0,
               (long long)station->count);
}
