#include "daemon/transport/job.h"

#include <assert.h>
#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/series/index.h"
#include "daemon/series/version.h"

#define MOST_SETTINGS 128

/* What each rank tells all the others. */
struct greeting {
    char machine[HOST_NAME_MAX + 1];
    char host[CONFIG_NAME_MAX_BYTES + 1];
    bool durable;
    uint32_t settings[MOST_SETTINGS]; /* a digest of each */
};

void job_prepare(void)
{
    /* A rank sleeps between polls. A yield in each would cost a time slice. */
    setenv("OMPI_MCA_mpi_yield_when_idle", "0", 0);
    /* Open MPI adds its TCP buffers 2 MiB at a time, touches little of them and never frees them.
     * During a recovery it would get memory that pieces have used, which then stays resident. So it
     * takes them now, for four neighbours with a full window each (see link.c). */
    setenv("OMPI_MCA_btl_tcp_free_list_num", "72", 0);
    if (getenv("OMPI_COMM_WORLD_SIZE") || getenv("PMIX_RANK") || getenv("PMI_RANK"))
        return;
    /* With no launcher, Open MPI would start a helper, need ssh and listen on every interface. */
    setenv("OMPI_MCA_ess_singleton_isolated", "1", 0);
    setenv("OMPI_MCA_pml", "ob1", 0);
    setenv("OMPI_MCA_btl", "self", 0);
}

/* MPI_Wait alone would spin for as long as the slowest rank takes. */
static void await(MPI_Request *request)
{
    for (int ended = 0, polls = 1; !ended; polls++) {
        MPI_Request_get_status(*request, &ended, MPI_STATUS_IGNORE);
        if (polls % 16 == 0)
            usleep(500);
    }
    MPI_Wait(request, MPI_STATUS_IGNORE);
}

static int lowest_of_all(int value)
{
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD, &request);
    await(&request);
    return value;
}

static uint32_t digest_of(const Piece__Setting *setting)
{
    uint64_t name = XXH3_64bits(setting->name, strlen(setting->name));
    return (uint32_t)XXH3_64bits_withSeed(setting->value, strlen(setting->value), name);
}

static struct greeting *greet(const struct config *config, struct seat *seat)
{
    struct greeting *all = must_zalloc((size_t)seat->size * sizeof *all), *own = &all[seat->rank];
    gethostname(own->machine, sizeof own->machine - 1);
    snprintf(own->host, sizeof own->host, "%s", config->node);
    own->durable = config->state_dir != NULL;
    assert(config->compared.count <= MOST_SETTINGS);
    for (size_t i = 0; i < config->compared.count; i++)
        own->settings[i] = digest_of(config->compared.at[i]);
    MPI_Request request;
    MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, all, sizeof *all, MPI_BYTE, MPI_COMM_WORLD, &request);
    await(&request);

    snprintf(seat->cluster, sizeof seat->cluster, "%s", config->cluster);
    MPI_Ibcast(seat->cluster, sizeof seat->cluster, MPI_BYTE, 0, MPI_COMM_WORLD, &request);
    await(&request);
    seat->stall_timeout_ms = config->stall_timeout_ms;
    MPI_Ibcast(&seat->stall_timeout_ms, 1, MPI_INT64_T, 0, MPI_COMM_WORLD, &request);
    await(&request);
    return all;
}

/* Works out the rank's name, its port offset and whether it adopts stores. The first rank on a host
 * takes the host's name, and the next ones add -1, -2 and so on. */
static void take_seat(const struct greeting *all, struct seat *seat)
{
    const struct greeting *own = &all[seat->rank];
    seat->adopts = own->durable;
    for (int rank = 0; rank < seat->size; rank++) {
        seat->port_offset += rank < seat->rank && strcmp(all[rank].machine, own->machine) == 0;
        if (strcmp(all[rank].host, own->host) != 0)
            continue;
        char name[SEAT_NAME_SIZE];
        snprintf(name, sizeof name, seat->host_nodes.count ? "%s-%zu" : "%s", own->host,
                 seat->host_nodes.count);
        vec_push(&seat->host_nodes, must_copy_string(name));
        if (rank == seat->rank)
            memcpy(seat->node, name, sizeof name);
        if (rank < seat->rank && all[rank].durable)
            seat->adopts = false;
    }
    vec_push(&seat->host_nodes, NULL);
}

static void compare_with_first(const struct config *config, const struct greeting *all,
                               struct seat *seat)
{
    const struct greeting *first = all;
    while (strcmp(first->machine, all[seat->rank].machine) != 0)
        first++;
    for (size_t i = 0; i < config->compared.count; i++)
        if (first->settings[i] != all[seat->rank].settings[i])
            vec_push(&seat->unlike_first, config->compared.at[i]->name);
}

static bool check_name(const struct greeting *all, const struct seat *seat, struct error *error)
{
    const char *host = all[seat->rank].host;
    for (int rank = 0; rank < seat->size; rank++)
        if (strcmp(all[rank].host, seat->node) == 0 && strcmp(host, seat->node) != 0)
            return error_set(error, REASON(FAILED),
                             "a rank on %s and the host %s would share a name; give one of the "
                             "hosts another with --node",
                             host, seat->node);
    return true;
}

/* Under a launcher that it cannot talk to, Open MPI runs each process as a job of one, and reports
 * no error. Only the environment shows how many were meant. The first of these that is set counts,
 * because Open MPI's mpirun may itself run in another launcher's task. */
static bool check_launcher(int size, struct error *error)
{
    static const char *const sizes[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MPI_LOCALNRANKS"};
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        const char *value = getenv(sizes[i]);
        if (!value)
            continue;
        long started = strtol(value, NULL, 10);
        return size > 1 || started <= 1 ||
               error_set(error, REASON(FAILED),
                         "the launcher started %ld processes, but they cannot join into one job: "
                         "it is another MPI's. Use the mpirun of Open MPI %d, which welfordd was "
                         "built with. To run a node alone on purpose, unset %s",
                         started, OMPI_MAJOR_VERSION, sizes[i]);
    }
    return true;
}

bool job_begin(const struct config *config, Piece__Join *join, struct error *error)
{
    int threading, rank, size;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &threading);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    piece__join__init(join);
    join->version = tree_version;
    join->rank = (uint32_t)rank;
    join->size = (uint32_t)size;
    join->n_expected_hosts = config->expected_hosts.count;
    join->expected_hosts = config->expected_hosts.at;
    join->take_over = config->take_over;
    join->accept_loss = config->accept_loss;
    if (config->replace_voter)
        join->replace_voter = config->replace_voter;
    if (!check_launcher(size, error))
        return false;
    int oldest = lowest_of_all((int)tree_version);
    return oldest == -lowest_of_all(-(int)tree_version) ||
           error_set(error, REASON(FAILED),
                     "the ranks run versions that cannot work together; %s has %s", config->node,
                     release_version);
}

bool job_take_seat(const struct config *config, const Piece__Join *join, struct seat *seat,
                   struct error *error)
{
    seat->rank = (int)join->rank;
    seat->size = (int)join->size;
    struct greeting *all = greet(config, seat);
    take_seat(all, seat);
    compare_with_first(config, all, seat);
    bool named = check_name(all, seat, error);
    free(all);
    return named;
}

/* The ranks' host names would not do: two machines may have the same. */
bool job_is_on_one_machine(const Piece__Join *join)
{
    const char *local = getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
    return local && strtoul(local, NULL, 10) == join->size;
}

bool job_agree(bool could_start)
{
    return lowest_of_all(could_start);
}

void job_leave(void)
{
    MPI_Finalize();
}

bool seat_is_unlike_first(const struct seat *seat, const char *setting)
{
    for (size_t i = 0; i < seat->unlike_first.count; i++)
        if (strcmp(seat->unlike_first.at[i], setting) == 0)
            return true;
    return false;
}

void seat_free(struct seat *seat)
{
    for (size_t i = 0; i < seat->host_nodes.count; i++)
        free(seat->host_nodes.at[i]);
    vec_free(&seat->host_nodes);
    vec_free(&seat->unlike_first);
}
