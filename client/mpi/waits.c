#include "client/mpi/waits.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>

/* The time between a poll in vain and the next poll is waiting too, if the thread did no work in
 * it. Either the gap is as short as the turn of a loop, */
#define SPIN_MAX_NS 2000
/* or the thread slept through it. Telling that takes a system call, which shorter gaps are spared.
 */
#define SLEEP_MIN_NS 50000
#define SLEEP_MAX_NS 250000000
#define SLEEP_MAX_CPU_NS 100000

struct slot {
    /* Twice the total. During a call: twice the total less the call's start, and 1 more. One word
     * holds both, so that a reader never sees half of a change. */
    alignas(64) _Atomic int64_t state;
    atomic_bool has_thread;
};

static struct slot slots[WAITS_MAX_THREADS], unread_slot;
static atomic_size_t slots_used;
static pthread_key_t exit_key;
static bool has_exit_key;

static _Thread_local struct {
    struct slot *slot;
    unsigned depth;
    bool polled_in_vain;
    int64_t left_ns; /* when the last call ended */
    int64_t cpu_ns;  /* the thread's CPU time at a poll since which all were in vain, or 0 */
} own __attribute__((tls_model("initial-exec")));

static void release_slot(void *slot)
{
    own.slot = NULL;
    ((struct slot *)slot)->has_thread = false;
}

static void make_exit_key(void)
{
    has_exit_key = pthread_key_create(&exit_key, release_slot) == 0;
}

static __attribute__((noinline)) struct slot *take_slot(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_exit_key);
    for (size_t i = 0; i < WAITS_MAX_THREADS; i++) {
        if (atomic_exchange(&slots[i].has_thread, true))
            continue;
        size_t used = slots_used;
        while (used <= i && !atomic_compare_exchange_weak(&slots_used, &used, i + 1))
            ;
        if (has_exit_key)
            pthread_setspecific(exit_key, &slots[i]);
        return &slots[i];
    }
    return &unread_slot;
}

static void add_to_state(int64_t change)
{
    int64_t state = atomic_load_explicit(&own.slot->state, memory_order_relaxed);
    if (own.slot != &unread_slot)
        atomic_store_explicit(&own.slot->state, state + change, memory_order_relaxed);
}

/* Whether the thread did no work in the gap before this poll. */
static bool was_idle(int64_t gap_ns, int64_t last_cpu_ns)
{
    if (gap_ns < SLEEP_MIN_NS)
        return gap_ns <= SPIN_MAX_NS;
    own.cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    int64_t used_ns = own.cpu_ns - last_cpu_ns;
    return last_cpu_ns && gap_ns <= SLEEP_MAX_NS && used_ns <= SLEEP_MAX_CPU_NS &&
           used_ns <= gap_ns / 2;
}

void waits_enter(bool is_poll)
{
    if (own.depth++ > 0)
        return;
    if (!own.slot)
        own.slot = take_slot();
    int64_t start_ns = clock_read_ns(CLOCK_MONOTONIC), gap_ns = start_ns - own.left_ns;
    int64_t last_cpu_ns = own.cpu_ns;
    /* A loop may poll several things between two sleeps, so a short gap keeps the reading. */
    if (!is_poll || !own.polled_in_vain)
        own.cpu_ns = 0;
    if (is_poll && was_idle(gap_ns, last_cpu_ns) && own.polled_in_vain)
        start_ns = own.left_ns;
    add_to_state(1 - 2 * start_ns);
}

void waits_leave(bool polled_in_vain)
{
    if (--own.depth > 0)
        return;
    own.left_ns = clock_read_ns(CLOCK_MONOTONIC);
    own.polled_in_vain = polled_in_vain;
    add_to_state(2 * own.left_ns - 1);
}

size_t waits_read(struct waits_reading readings[WAITS_MAX_THREADS], int64_t now_ns)
{
    size_t count = slots_used;
    for (size_t i = 0; i < count; i++) {
        int64_t state = atomic_load_explicit(&slots[i].state, memory_order_relaxed);
        readings[i].total_ns = state % 2 ? (state - 1) / 2 + now_ns : state / 2;
        readings[i].has_thread = slots[i].has_thread;
    }
    return count;
}
