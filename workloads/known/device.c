/* Files to read, and what the disk under them says that it did. */
#include <libgen.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "known.h"

static void write_blocks(int fd, long size)
{
    char *chunk = memset(page_aligned(16 * BLOCK), 'x', 16 * BLOCK);
    for (long written = 0; written < size;)
        written += SYS(write(fd, chunk, 16 * BLOCK));
    SYS(fsync(fd));
    free(chunk);
}

int open_data(int flags, long size)
{
    const char *path = text("file");
    if (*path) {
        int fd = open(path, flags | O_NOATIME);
        if (fd < 0)
            err(1, "%s", path);
        return fd;
    }
    int fd = SYS(open(getenv("TMPDIR") ?: "/var/tmp", O_TMPFILE | O_RDWR, 0600));
    write_blocks(fd, size);
    SYS(fcntl(fd, F_SETFL, flags | O_NOATIME));
    return fd;
}

SCENARIO(fill, "file= size=8388608", "Create a file for the others to read.")
{
    int fd = SYS(open(text("file"), O_CREAT | O_EXCL | O_WRONLY, 0600));
    begin();
    write_blocks(fd, number("size"));
    return 1;
}

/* The sum of the lines in /proc/interrupts that belong to the PCI device above `folder`. */
static long count_interrupts(char *folder)
{
    char path[PATH_MAX + 32], *line = NULL;
    int vectors = -1;
    for (; vectors < 0 && strcmp(folder, "/"); folder = dirname(folder)) {
        snprintf(path, sizeof(path), "%s/msi_irqs", folder);
        vectors = open(path, O_DIRECTORY);
    }
    if (vectors < 0)
        return 0;
    long total = 0;
    size_t capacity;
    FILE *table = fopen("/proc/interrupts", "r");
    while (table && getline(&line, &capacity, table) > 0) {
        char *rest = line + strspn(line, " "), *vector = strsep(&rest, ":");
        if (!rest || faccessat(vectors, vector, F_OK, 0))
            continue;
        for (int cpu = sysconf(_SC_NPROCESSORS_ONLN); cpu > 0; cpu--)
            total += strtol(rest, &rest, 10);
    }
    if (table)
        fclose(table);
    free(line);
    close(vectors);
    return total;
}

void tally_device(int fd, int sign)
{
    struct stat file;
    char path[PATH_MAX + 32], folder[PATH_MAX];
    SYS(fstat(fd, &file));
    dev_t device = S_ISREG(file.st_mode) ? file.st_dev : file.st_rdev;
    snprintf(path, sizeof(path), "/sys/dev/%s/%u:%u", S_ISCHR(file.st_mode) ? "char" : "block",
             major(device), minor(device));
    if (!realpath(path, folder))
        return;
    snprintf(path, sizeof(path), "%s/stat", folder);
    FILE *stat = fopen(path, "r");
    long reads, merges, writes;
    if (stat && fscanf(stat, "%ld %ld %*d %*d %ld", &reads, &merges, &writes) == 3) {
        *truth("device.reads") += sign * reads;
        *truth("device.merges") += sign * merges;
        *truth("device.writes") += sign * writes;
    }
    if (stat)
        fclose(stat);
    *truth("device.interrupts") += sign * count_interrupts(folder);
}
