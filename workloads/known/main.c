/* known SCENARIO [key=value...]: does a known amount of work and prints what it did as JSON. */
#include <sys/resource.h>

#include "known.h"

#define COMMON_OPTIONS "ring=plain async=0 observe=0 hold=0 misses=0"

static struct scenario *scenarios;
static char **defaults, **given;
static struct {
    uint64_t wall_ns, cpu_ns;
    long blocked;
} start;

void add_scenario(struct scenario *scenario)
{
    struct scenario **place = &scenarios;
    while (*place && strcmp((*place)->name, scenario->name) < 0)
        place = &(*place)->next;
    scenario->next = *place;
    *place = scenario;
}

long number(const char *key)
{
    return number_option(given, key, number_option(defaults, key, 0));
}

const char *text(const char *key)
{
    return text_option(given, key, text_option(defaults, key, ""));
}

bool chosen(const char *key, const char *value)
{
    return !strcmp(text(key), value);
}

static long voluntary_switches(void)
{
    struct rusage usage;
    SYS(getrusage(RUSAGE_THREAD, &usage));
    return usage.ru_nvcsw;
}

static void hold(void)
{
    if (number("hold"))
        raise(SIGSTOP);
}

void begin(void)
{
    hold();
    if (number("misses"))
        *truth("recursion_misses") -= count_recursion_misses();
    start.blocked = voluntary_switches();
    start.cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    start.wall_ns = now_ns();
}

static void end(long operations)
{
    uint64_t wall_ns = now_ns(), cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    long blocked = voluntary_switches();
    *truth("operations") = operations;
    *truth("wall_ns") = wall_ns - start.wall_ns;
    *truth("cpu_ns") = cpu_ns - start.cpu_ns;
    *truth("blocked") = blocked - start.blocked;
    *truth("workers") = count_workers();
    hold();
}

static void read_options(const struct scenario *scenario, char **arguments)
{
    static char *words[32];
    char *list;
    SYS(asprintf(&list, COMMON_OPTIONS " %s", scenario->options));
    for (size_t i = 0; list && i < LENGTH(words) - 1; i++)
        words[i] = strsep(&list, " ");
    defaults = words;
    for (given = arguments; *arguments; arguments++) {
        const char *key = strndupa(*arguments, strcspn(*arguments, "="));
        if (!strchr(*arguments, '=') || !text_option(defaults, key, NULL))
            errx(2, "%s: %s takes %s " COMMON_OPTIONS, *arguments, scenario->name,
                 scenario->options);
    }
}

static int usage(void)
{
    fputs("usage: known SCENARIO [key=value...]\n\n"
          "  ring=LIST  plain, sqpoll, iopoll, hybrid, coop or defer\n"
          "  async=1    set IOSQE_ASYNC on batched requests\n"
          "  observe=1  run in a child, and add the kernel's counters for its whole life\n"
          "  hold=1     run in a child that stops before and after the work, printing\n"
          "             \"holding PID\" each time, and add the counters between the stops\n"
          "  misses=1   with hold=1, also count the BPF programs that were skipped\n\n",
          stderr);
    for (struct scenario *scenario = scenarios; scenario; scenario = scenario->next)
        fprintf(stderr, "%s %s\n    %s\n", scenario->name, scenario->options, scenario->summary);
    return 2;
}

int main(int argc, char **argv)
{
    struct scenario *scenario = argc > 1 ? scenarios : NULL;
    while (scenario && strcmp(scenario->name, argv[1]))
        scenario = scenario->next;
    if (!scenario)
        return usage();
    read_options(scenario, argv + 2);
    truth_init();
    bool observed = number("observe") || number("hold");
    if (number("hold"))
        observe_held();
    else if (observed)
        observe();
    *truth("pid") = getpid();
    end(scenario->run());
    if (!observed)
        truth_print();
    return 0;
}
