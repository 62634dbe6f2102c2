/* victims [plant=NAME] [model=epoll|uring] [ring=FLAGS] [seconds=N] [plant_ms=N] [every_ms=N]
 *         [work_us=N] [pause_us=N] [join=CGROUP_PROCS]
 * The server is this process. The client is a child named `client`, which prints its own figures.
 */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "victims.h"

static bool is_child(const char *name)
{
    if (SYS(fork()))
        return false;
    SYS(prctl(PR_SET_NAME, name));
    SYS(prctl(PR_SET_PDEATHSIG, SIGKILL));
    return true;
}

static void send_at_once(int socket)
{
    SYS(setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
}

static void connect_all(const struct plan *plan, int *clients, int *servers)
{
    struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof(address);
    int listener = SYS(socket(AF_INET, SOCK_STREAM, 0));

    SYS(bind(listener, (void *)&address, size));
    SYS(listen(listener, 16));
    SYS(getsockname(listener, (void *)&address, &size));
    for (int i = 0; i < plan->connections; i++) {
        clients[i] = SYS(socket(AF_INET, SOCK_STREAM, 0));
        SYS(connect(clients[i], (void *)&address, size));
        servers[i] = SYS(accept(listener, NULL, NULL));
        send_at_once(clients[i]);
        if (plan->plant != NAGLE)
            send_at_once(servers[i]);
    }
}

static void close_all(const struct plan *plan, const int *sockets)
{
    for (int i = 0; i < plan->connections; i++)
        close(sockets[i]);
}

/* Keeps the caller to the CPU that it is on, or to all the others if there are any. */
static void pin(int cpu, bool elsewhere)
{
    cpu_set_t set;

    SYS(sched_getaffinity(0, sizeof(set), &set));
    CPU_CLR(cpu, &set);
    if (!elsewhere || !CPU_COUNT(&set)) {
        CPU_ZERO(&set);
        CPU_SET(cpu, &set);
    }
    SYS(sched_setaffinity(0, sizeof(set), &set));
}

static void compete(const struct plan *plan)
{
    /* A cgroup may be allowed no real-time tasks. */
    if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){2}))
        SYS(setpriority(PRIO_PROCESS, 0, -20));
    for (;;) {
        sleep_us((plan->every_ns - plan->plant_ns) / 1000);
        compute_for(plan->plant_ns);
    }
}

static void join(const char *path)
{
    FILE *procs = fopen(path, "w");

    if (!procs || fprintf(procs, "%d\n", getpid()) < 0 || fclose(procs))
        err(1, "%s", path);
}

int main(int count, char **arguments)
{
    char **options = arguments + (count > 0);
    int clients[CONNECTIONS], servers[CONNECTIONS], cpu = SYS(sched_getcpu());

    allow_options(options, "victims",
                  "plant|model|ring|seconds|plant_ms|every_ms|work_us|pause_us|join");
    struct plan plan = {
        .plant = choice_option(options, "plant", PLANTS, NONE),
        .uses_ring = choice_option(options, "model", "epoll|uring", 0),
        .ring_flags = ring_flags(text_option(options, "ring", "plain")),
        .work_ns = number_option(options, "work_us", 20) * 1000,
        .plant_ns = number_option(options, "plant_ms", 30) * MS,
        .every_ns = number_option(options, "every_ms", 100) * MS,
        .run_ns = number_option(options, "seconds", 1) * 1000 * MS,
        .pause_ns = number_option(options, "pause_us", 4000) * 1000,
    };
    if (plan.every_ns <= plan.plant_ns || (plan.plant == BATCH && !plan.uses_ring))
        errx(2, "every_ms must be above plant_ms, and plant=batch needs model=uring");
    plan.connections = plan.plant == QUEUE ? CONNECTIONS : STEADY_CONNECTIONS;
    connect_all(&plan, clients, servers);
    if (is_child("client")) {
        close_all(&plan, servers);
        pin(cpu, true);
        ask(&plan, clients);
        return 0;
    }
    close_all(&plan, clients);
    pin(cpu, false);
    if (plan.plant == RUNQUEUE && is_child("rival"))
        compete(&plan);
    if (text_option(options, "join", NULL))
        join(text_option(options, "join", NULL));
    serve(&plan, servers);
    SYS(wait(NULL));
    return 0;
}
