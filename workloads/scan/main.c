/* The command line, and the split of the file among threads. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/util.h"
#include "scan.h"

enum {
    MAX_THREADS = 1024
};

static _Noreturn void usage(void)
{
    fputs("usage: scan generate FILE [rows=1000000]\n"
          "       scan mmap|buffered|direct FILE [threads=1] [pin=0]\n"
          "Prints each station's minimum, mean, maximum and count.\n",
          stderr);
    exit(2);
}

/* Deals the threads round the CPUs that the process may use. */
static void pin(pthread_attr_t *attributes, size_t thread)
{
    cpu_set_t cpus;
    SYS(sched_getaffinity(0, sizeof(cpus), &cpus));
    size_t skip = thread % (size_t)CPU_COUNT(&cpus), cpu = 0;
    while (!CPU_ISSET(cpu, &cpus) || skip--)
        cpu++;
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    URING(-pthread_attr_setaffinity_np(attributes, sizeof(cpus), &cpus));
}

static struct stations *new_stations(void)
{
    struct stations *stations = calloc(1, sizeof(*stations));
    if (!stations)
        err(1, "calloc");
    return stations;
}

static struct share open_whole(const char *path, const char *method)
{
    struct share whole = {.fd = open(path, O_RDONLY | (strcmp(method, "direct") ? 0 : O_DIRECT))};
    whole.file_bytes = (size_t)SYS(lseek((int)check_errno(whole.fd, path), 0, SEEK_END));
    whole.end_block = (whole.file_bytes + BLOCK_BYTES - 1) / BLOCK_BYTES;
    posix_fadvise(whole.fd, 0, 0, POSIX_FADV_SEQUENTIAL);
    if (!strcmp(method, "mmap") && whole.file_bytes) {
        void *mapping = mmap(NULL, whole.file_bytes, PROT_READ, MAP_SHARED, whole.fd, 0);
        if (mapping == MAP_FAILED)
            err(1, "mmap");
        SYS(madvise(mapping, whole.file_bytes, MADV_SEQUENTIAL));
        whole.mapping = mapping;
    }
    return whole;
}

static void scan(struct share whole, size_t count, bool pinned)
{
    static struct share shares[MAX_THREADS];
    static pthread_t threads[MAX_THREADS];
    for (size_t i = 0; i < count; i++) {
        shares[i] = whole;
        shares[i].first_block = whole.end_block * i / count;
        shares[i].end_block = whole.end_block * (i + 1) / count;
        shares[i].stations = new_stations();

        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        if (pinned)
            pin(&attributes, i);
        URING(-pthread_create(&threads[i], &attributes,
                              whole.mapping ? read_mapping : read_with_ring, &shares[i]));
        pthread_attr_destroy(&attributes);
    }
    for (size_t i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
        if (i)
            stations_merge(shares[0].stations, shares[i].stations);
    }
    stations_print(shares[0].stations);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        usage();
    const char *method = argv[1], *path = argv[2];
    long threads = number_option(argv + 3, "threads", 1);
    if (threads < 1 || threads > MAX_THREADS)
        errx(2, "threads=%ld: give 1 to %d", threads, MAX_THREADS);

    if (!strcmp(method, "generate"))
        generate(path, number_option(argv + 3, "rows", 1000000));
    else if (!strcmp(method, "mmap") || !strcmp(method, "buffered") || !strcmp(method, "direct"))
        scan(open_whole(path, method), (size_t)threads, number_option(argv + 3, "pin", 0));
    else
        usage();
    return 0;
}
