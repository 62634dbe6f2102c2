/* The kernel's own counters. They are read from outside while the process is stopped or dead,
 * because a process that reads its own keeps changing them. */
#include <dirent.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "known.h"

#define PF_IO_WORKER 0x10
#define LIMIT_SECONDS 180

/* The text of /proc/PID/task/TID/NAME, valid until the next call. Empty if the thread is gone. */
static const char *thread_file(pid_t pid, pid_t tid, const char *name)
{
    static char content[8192];
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/task/%d/%s", pid, tid, name);
    int fd = open(path, O_RDONLY);
    ssize_t length = fd < 0 ? 0 : read(fd, content, sizeof(content) - 1);
    if (fd >= 0)
        close(fd);
    content[length < 0 ? 0 : length] = 0;
    return content;
}

/* The number after `label` and the colon that follows it. */
static long labelled(const char *content, const char *label)
{
    const char *line = strstr(content, label);
    return line ? atol(strchr(line, ':') + 1) : 0;
}

static pid_t next_thread(DIR *threads)
{
    for (struct dirent *entry; (entry = readdir(threads));)
        if (entry->d_name[0] != '.')
            return atoi(entry->d_name);
    closedir(threads);
    return 0;
}

static DIR *list_threads(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/task", pid);
    DIR *threads = opendir(path);
    if (!threads)
        err(1, "%s", path);
    return threads;
}

struct thread {
    const char *role;
    long minor, major;
};

static struct thread read_thread(pid_t pid, pid_t tid)
{
    struct thread thread = {.role = "app"};
    const char *stat = thread_file(pid, tid, "stat"), *after_name = strrchr(stat, ')');
    unsigned flags = 0;
    if (after_name)
        sscanf(after_name, ") %*c %*d %*d %*d %*d %*d %u %ld %*d %ld", &flags, &thread.minor,
               &thread.major);
    if (flags & PF_IO_WORKER)
        thread.role = strstr(stat, "(iou-sqp") ? "sqpoll" : "worker";
    return thread;
}

/* How many of this process's threads have the role. `last` gets the id of one. */
static long find_role(const char *role, pid_t *last)
{
    /* In a new PID namespace, /proc may still show the old one's numbers. */
    char self[16] = "";
    SYS(readlink("/proc/self", self, sizeof(self) - 1));
    long found = 0;
    DIR *threads = list_threads(atoi(self));
    for (pid_t tid; (tid = next_thread(threads));) {
        if (!strcmp(read_thread(atoi(self), tid).role, role)) {
            *last = tid;
            found++;
        }
    }
    return found;
}

long count_workers(void)
{
    pid_t unused;
    return find_role("worker", &unused);
}

pid_t find_poller(void)
{
    pid_t poller = 0;
    find_role("sqpoll", &poller);
    return *truth("poller") = poller;
}

/* The kernel answers a read of `syscall` only once the thread is off its CPU. */
void wait_until_asleep(pid_t pid, pid_t tid)
{
    while (!strncmp(thread_file(pid, tid, "syscall"), "running", 7))
        sleep_us(100);
}

void wait_until_others_sleep(void)
{
    DIR *threads = list_threads(getpid());
    for (pid_t tid; (tid = next_thread(threads));)
        if (tid != gettid())
            wait_until_asleep(getpid(), tid);
}

static void add(const char *role, const char *counter, long value)
{
    char key[40];
    snprintf(key, sizeof(key), "%s.%s", role, counter);
    *truth(key) += value;
}

static void tally_threads(pid_t pid, int sign)
{
    DIR *threads = list_threads(pid);
    for (pid_t tid; (tid = next_thread(threads));) {
        wait_until_asleep(pid, tid);
        struct thread thread = read_thread(pid, tid);
        add(thread.role, "threads_started", sign);
        add(thread.role, "minor", sign * thread.minor);
        add(thread.role, "major", sign * thread.major);
        const char *status = thread_file(pid, tid, "status");
        add(thread.role, "voluntary", sign * labelled(status, "\nvoluntary_ctxt"));
        add(thread.role, "involuntary", sign * labelled(status, "\nnonvoluntary_ctxt"));
        long cpu_ns = 0, runqueue_ns = 0;
        sscanf(thread_file(pid, tid, "schedstat"), "%ld %ld", &cpu_ns, &runqueue_ns);
        add(thread.role, "cpu_ns", sign * cpu_ns);
        add(thread.role, "runqueue_ns", sign * runqueue_ns);
    }
}

static void await_stop(pid_t child, int sign)
{
    int status;
    SYS(waitpid(child, &status, WUNTRACED));
    if (!WIFSTOPPED(status))
        errx(1, "the scenario ended before it could be held");
    tally_threads(child, sign);
    /* No tracer is attached at the first stop, so the scenario itself reads them after it. */
    if (sign > 0) {
        if (number("misses"))
            *truth("recursion_misses") += count_recursion_misses();
        truth_print();
    }
    fprintf(stderr, "holding %d\n", child);
}

void reap_child(pid_t child)
{
    siginfo_t end;
    SYS(waitid(P_PID, child, &end, WEXITED | WNOWAIT));
    wait_until_asleep(child, child);
    SYS(waitpid(child, NULL, 0));
    if (end.si_status != (end.si_code == CLD_EXITED ? 0 : SIGKILL))
        errx(1, "process %d ended with status %d", child, end.si_status);
}

static long microseconds(struct timeval time)
{
    return time.tv_sec * 1000000 + time.tv_usec;
}

static void tally_children(int sign)
{
    struct rusage usage;
    SYS(getrusage(RUSAGE_CHILDREN, &usage));
    add("all", "voluntary", sign * usage.ru_nvcsw);
    add("all", "involuntary", sign * usage.ru_nivcsw);
    add("all", "minor", sign * usage.ru_minflt);
    add("all", "major", sign * usage.ru_majflt);
    add("all", "cpu_ns",
        sign * 1000 * (microseconds(usage.ru_utime) + microseconds(usage.ru_stime)));
    *truth("recursion_misses") += sign * count_recursion_misses();
}

/* A scenario that hangs must not keep the next one from running. It is killed and left unreaped,
 * since it may be stuck in the kernel. */
static bool ends_in_time(pid_t child)
{
    struct pollfd end = {.fd = SYS(syscall(SYS_pidfd_open, child, 0)), .events = POLLIN};
    bool ended = SYS(poll(&end, 1, LIMIT_SECONDS * 1000));
    close(end.fd);
    if (ended)
        return true;
    DIR *threads = list_threads(child);
    for (pid_t tid; (tid = next_thread(threads));)
        warnx("thread %d is still in %s", tid, thread_file(child, tid, "wchan"));
    SYS(kill(child, SIGKILL));
    return false;
}

void observe(void)
{
    tally_children(-1);
    pid_t child = spawn();
    if (!child)
        return;
    if (!ends_in_time(child))
        errx(1, "the scenario did not end in %d seconds", LIMIT_SECONDS);
    reap_child(child);
    tally_children(+1);
    truth_print();
    exit(0);
}

void observe_held(void)
{
    pid_t child = spawn();
    if (!child)
        return;
    await_stop(child, -1);
    await_stop(child, +1);
    reap_child(child);
    exit(0);
}
