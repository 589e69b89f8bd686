/* Defines MPI's blocking calls for C and Fortran, as its profiling interface allows. Each is timed
 * and passed on.
 *
 * This file does not include mpi.h. Every argument of these calls is an integer or a pointer, and
 * takes one register or one word of the stack. So passing on words suits any MPI, whatever types
 * its handles have.
 *
 * The calls are those of MPI 3.1. A program may take a later call's symbol as a sign that its MPI
 * has that call. */
#include <stdatomic.h>

#include "client/mpi/loader.h"
#include "client/mpi/reporter.h"
#include "client/mpi/waits.h"
#include "client/mpi/warning.h"

typedef void *word;
_Static_assert(sizeof(word) == 8, "an MPI_Offset must fit in one word");

/* Stands in for a call that no loaded library has. The program then came by the name only because
 * this library defines it, and gets an error code. */
static int fail_without_mpi(void)
{
    warning_set_up();
    warning_give("the program calls MPI, and has loaded no MPI library");
    return 1;
}

static __attribute__((noinline)) void *find_next(void *_Atomic *next, const char *name)
{
    void *function = loader_find_next(name);
    if (!function)
        return (void *)fail_without_mpi;
    *next = function;
    return function;
}

static inline void leave(const bool *polled_in_vain)
{
    waits_leave(*polled_in_vain);
}

/* clang-format off */
#define LIST_1(type) type a1
#define LIST_2(type) LIST_1(type), type a2
#define LIST_3(type) LIST_2(type), type a3
#define LIST_4(type) LIST_3(type), type a4
#define LIST_5(type) LIST_4(type), type a5
#define LIST_6(type) LIST_5(type), type a6
#define LIST_7(type) LIST_6(type), type a7
#define LIST_8(type) LIST_7(type), type a8
#define LIST_9(type) LIST_8(type), type a9
#define LIST_10(type) LIST_9(type), type a10
#define LIST_11(type) LIST_10(type), type a11
#define LIST_12(type) LIST_11(type), type a12

/* A call's parameters and its arguments, for C, for Fortran, which adds the error code, and for
 * Fortran with a string, whose length comes last. */
#define IN_C(count) (LIST_##count(word)), (LIST_##count())
#define IN_FORTRAN(count) (LIST_##count(word), word code), (LIST_##count(), code)
#define WITH_STRING(count) \
    (LIST_##count(word), word code, word length), (LIST_##count(), code, length)

/* Defines `symbol`, with a body that may call `next`. A Fortran subroutine returns nothing, and its
 * caller ignores the register that `result` comes from and goes to. */
#define DEFINE(symbol, parameters, ...) \
    __attribute__((visibility("default"))) int symbol parameters \
    { \
        static void *_Atomic found; \
        void *function = found; \
        __typeof__(symbol) *next = function ? function : find_next(&found, #symbol); \
        int result; \
        __VA_ARGS__; \
        return result; \
    }

/* The cleanup also runs if an exception passes through the call. */
#define TIMED(is_poll, call, found_nothing) \
    { \
        bool in_vain __attribute__((cleanup(leave))) = false; \
        waits_enter(is_poll); \
        result = call; \
        in_vain = found_nothing; \
    }

#define AS_BLOCKING(symbol, unused, parameters, arguments) \
    DEFINE(symbol, parameters, TIMED(false, next arguments, false))
#define AS_POLL(symbol, flag, parameters, arguments) \
    DEFINE(symbol, parameters, TIMED(true, next arguments, (flag) && *(int *)(flag) == 0))
#define AS_INIT(symbol, unused, parameters, arguments) \
    DEFINE(symbol, parameters, result = next arguments; if (found) reporter_start())
/* Ranks that finish early wait for the others here, and in some programs only here. */
#define AS_FINALIZE(symbol, unused, parameters, arguments) \
    DEFINE(symbol, parameters, TIMED(false, next arguments, false) reporter_stop())

/* The first two names are those of mpif.h and `use mpi`. The name with no underscore is left out,
 * since libraries for large integers have an mpi_init of their own. */
#define FOR_C(AS, name, flag, ...) AS(MPI_##name, flag, __VA_ARGS__)
#define FOR_FORTRAN(AS, name, flag, ...) \
    AS(mpi_##name##_, flag, __VA_ARGS__) \
    AS(mpi_##name##__, flag, __VA_ARGS__) \
    AS(mpi_##name##_f08_, flag, __VA_ARGS__)

/* A row has the call's name, that name in lower case, and its number of arguments in C. */
#define BLOCKING(name, lower, count) \
    FOR_C(AS_BLOCKING, name, , IN_C(count)) FOR_FORTRAN(AS_BLOCKING, lower, , IN_FORTRAN(count))
#define BLOCKING_WITH_STRING(name, lower, count) \
    FOR_C(AS_BLOCKING, name, , IN_C(count)) FOR_FORTRAN(AS_BLOCKING, lower, , WITH_STRING(count))
#define POLL(name, lower, count, flag) \
    FOR_C(AS_POLL, name, flag, IN_C(count)) FOR_FORTRAN(AS_POLL, lower, flag, IN_FORTRAN(count))

FOR_C(AS_INIT, Init, , IN_C(2))
FOR_C(AS_INIT, Init_thread, , IN_C(4))
FOR_C(AS_FINALIZE, Finalize, , (void), ())
FOR_FORTRAN(AS_INIT, init, , (word code), (code))
FOR_FORTRAN(AS_INIT, init_thread, , IN_FORTRAN(2))
FOR_FORTRAN(AS_FINALIZE, finalize, , (word code), (code))

/* Point to point. */
BLOCKING(Send, send, 6)
BLOCKING(Bsend, bsend, 6)
BLOCKING(Ssend, ssend, 6)
BLOCKING(Rsend, rsend, 6)
BLOCKING(Recv, recv, 7)
BLOCKING(Mrecv, mrecv, 5)
BLOCKING(Sendrecv, sendrecv, 12)
BLOCKING(Sendrecv_replace, sendrecv_replace, 9)
BLOCKING(Buffer_detach, buffer_detach, 2)
BLOCKING(Probe, probe, 4)
BLOCKING(Mprobe, mprobe, 5)
BLOCKING(Wait, wait, 2)
BLOCKING(Waitall, waitall, 3)
BLOCKING(Waitany, waitany, 4)
BLOCKING(Waitsome, waitsome, 5)

/* Collectives. */
BLOCKING(Barrier, barrier, 1)
BLOCKING(Bcast, bcast, 5)
BLOCKING(Gather, gather, 8)
BLOCKING(Gatherv, gatherv, 9)
BLOCKING(Scatter, scatter, 8)
BLOCKING(Scatterv, scatterv, 9)
BLOCKING(Allgather, allgather, 7)
BLOCKING(Allgatherv, allgatherv, 8)
BLOCKING(Alltoall, alltoall, 7)
BLOCKING(Alltoallv, alltoallv, 9)
BLOCKING(Alltoallw, alltoallw, 9)
BLOCKING(Reduce, reduce, 7)
BLOCKING(Allreduce, allreduce, 6)
BLOCKING(Reduce_scatter, reduce_scatter, 6)
BLOCKING(Reduce_scatter_block, reduce_scatter_block, 6)
BLOCKING(Scan, scan, 6)
BLOCKING(Exscan, exscan, 6)
BLOCKING(Neighbor_allgather, neighbor_allgather, 7)
BLOCKING(Neighbor_allgatherv, neighbor_allgatherv, 8)
BLOCKING(Neighbor_alltoall, neighbor_alltoall, 7)
BLOCKING(Neighbor_alltoallv, neighbor_alltoallv, 9)
BLOCKING(Neighbor_alltoallw, neighbor_alltoallw, 9)

/* Making communicators, which is collective too. */
BLOCKING(Comm_create, comm_create, 3)
BLOCKING(Comm_create_group, comm_create_group, 4)
BLOCKING(Comm_dup, comm_dup, 2)
BLOCKING(Comm_dup_with_info, comm_dup_with_info, 3)
BLOCKING(Comm_split, comm_split, 4)
BLOCKING(Comm_split_type, comm_split_type, 5)
BLOCKING(Comm_disconnect, comm_disconnect, 1)
BLOCKING(Intercomm_create, intercomm_create, 6)
BLOCKING(Intercomm_merge, intercomm_merge, 3)
BLOCKING(Cart_create, cart_create, 6)
BLOCKING(Cart_sub, cart_sub, 3)
BLOCKING(Graph_create, graph_create, 6)
BLOCKING(Dist_graph_create, dist_graph_create, 9)
BLOCKING(Dist_graph_create_adjacent, dist_graph_create_adjacent, 10)

/* One-sided communication. */
BLOCKING(Win_create, win_create, 6)
BLOCKING(Win_create_dynamic, win_create_dynamic, 3)
BLOCKING(Win_allocate, win_allocate, 6)
BLOCKING(Win_allocate_shared, win_allocate_shared, 6)
BLOCKING(Win_free, win_free, 1)
BLOCKING(Win_fence, win_fence, 2)
BLOCKING(Win_start, win_start, 3)
BLOCKING(Win_complete, win_complete, 1)
BLOCKING(Win_wait, win_wait, 1)
BLOCKING(Win_lock, win_lock, 4)
BLOCKING(Win_lock_all, win_lock_all, 2)
BLOCKING(Win_unlock, win_unlock, 2)
BLOCKING(Win_unlock_all, win_unlock_all, 1)
BLOCKING(Win_flush, win_flush, 2)
BLOCKING(Win_flush_all, win_flush_all, 1)
BLOCKING(Win_flush_local, win_flush_local, 2)
BLOCKING(Win_flush_local_all, win_flush_local_all, 1)

/* Collective calls on files. What a rank reads or writes alone is its own work. */
BLOCKING(File_close, file_close, 1)
BLOCKING(File_sync, file_sync, 1)
BLOCKING(File_set_size, file_set_size, 2)
BLOCKING(File_read_all, file_read_all, 5)
BLOCKING(File_read_all_end, file_read_all_end, 3)
BLOCKING(File_read_at_all, file_read_at_all, 6)
BLOCKING(File_read_at_all_end, file_read_at_all_end, 3)
BLOCKING(File_read_ordered, file_read_ordered, 5)
BLOCKING(File_write_all, file_write_all, 5)
BLOCKING(File_write_all_end, file_write_all_end, 3)
BLOCKING(File_write_at_all, file_write_at_all, 6)
BLOCKING(File_write_at_all_end, file_write_at_all_end, 3)
BLOCKING(File_write_ordered, file_write_ordered, 5)
BLOCKING_WITH_STRING(File_open, file_open, 5)
BLOCKING_WITH_STRING(File_set_view, file_set_view, 6)

/* The last column is the argument that is set to 0 if the call finds nothing. */
POLL(Test, test, 3, a2)
POLL(Testall, testall, 4, a3)
POLL(Testany, testany, 5, a4)
POLL(Testsome, testsome, 5, a3)
POLL(Iprobe, iprobe, 5, a4)
POLL(Improbe, improbe, 6, a4)
POLL(Request_get_status, request_get_status, 3, a2)
POLL(Win_test, win_test, 2, a2)
/* clang-format on */
