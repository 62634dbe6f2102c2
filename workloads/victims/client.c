/* Each steady connection asks again a pause after its reply. The first also sets the plant off. */
#include <poll.h>
#include <sys/socket.h>

#include "victims.h"

struct asker {
    uint64_t asked_ns, due_ns;
    int awaited;
};

static struct asker askers[CONNECTIONS];

static void request(const int *sockets, int connection, char kind)
{
    askers[connection].asked_ns = now_ns();
    askers[connection].awaited++;
    SYS(send(sockets[connection], &kind, 1, 0));
}

static void set_off(const struct plan *plan, const int *sockets)
{
    static char burst[4096];
    size_t messages = plan->plant_ns / (plan->work_ns ?: 1);

    if (plan->plant == BURST) {
        memset(burst, PLANTED, sizeof(burst));
        SYS(send(sockets[0], burst, messages < sizeof(burst) ? messages : sizeof(burst), 0));
        return;
    }
    request(sockets, 0, PLANTED);
    for (int i = STEADY_CONNECTIONS; i < plan->connections; i++)
        request(sockets, i, ORDINARY);
    if (plan->plant == NAGLE) {
        sleep_us(1000);
        request(sockets, 0, ORDINARY);
    }
}

void ask(const struct plan *plan, const int *sockets)
{
    struct pollfd polls[CONNECTIONS];
    uint64_t start = now_ns(), next_plant = start + plan->every_ns, longest = 0;
    long replies = 0, plants = 0;

    for (int i = 0; i < plan->connections; i++) {
        polls[i] = (struct pollfd){sockets[i], POLLIN, 0};
        askers[i].due_ns = start + plan->pause_ns * i / STEADY_CONNECTIONS;
    }
    for (uint64_t now = start; now < start + plan->run_ns; now = now_ns()) {
        uint64_t wake = now + 10 * MS;
        /* Any other request would wake the loop, and end the wait that is to time out. */
        int steady = plan->plant == TIMEOUT ? 1 : STEADY_CONNECTIONS;

        if (now >= next_plant && !askers[0].awaited) {
            set_off(plan, sockets);
            next_plant = now + plan->every_ns;
            plants++;
        }
        for (int i = plan->plant == BURST; i < steady; i++) {
            if (!askers[i].awaited && askers[i].due_ns <= now)
                request(sockets, i, ORDINARY);
            else if (!askers[i].awaited && askers[i].due_ns < wake)
                wake = askers[i].due_ns;
        }
        SYS(ppoll(polls, plan->connections, &(struct timespec){0, wake - now}, NULL));
        for (int i = 0; i < plan->connections; i++) {
            char reply;

            if (!polls[i].revents || SYS(recv(sockets[i], &reply, 1, 0)) != 1)
                continue;
            uint64_t took = now_ns() - askers[i].asked_ns;

            longest = took > longest ? took : longest;
            askers[i].due_ns = now_ns() + plan->pause_ns;
            askers[i].awaited--;
            replies++;
        }
    }
    printf("{\"replies\": %ld, \"plants\": %ld, \"longest_seconds\": %.6f}\n", replies, plants,
           longest / 1e9);
}
