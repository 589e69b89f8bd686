! Relaxes a field on a ring of ranks, which all have the same work, for as many steps as it is told.
program relax
    use mpi
    implicit none
    integer, parameter :: n = 50000, sweeps = 100
    double precision :: field(0:n + 1), total
    integer :: rank, ranks, step, steps, sweep, i, code
    character(20) :: argument

    call MPI_Init(code)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, code)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, code)
    call get_command_argument(1, argument)
    read (argument, *) steps
    field = rank + 1
    do step = 1, steps
        do sweep = 1, sweeps
            do i = 1, n
                field(i) = (field(i - 1) + field(i + 1))/2
            end do
        end do
        call MPI_Sendrecv(field(n), 1, MPI_DOUBLE_PRECISION, modulo(rank + 1, ranks), 0, &
                          field(0), 1, MPI_DOUBLE_PRECISION, modulo(rank - 1, ranks), 0, &
                          MPI_COMM_WORLD, MPI_STATUS_IGNORE, code)
        call MPI_Allreduce(sum(field), total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, code)
    end do
    if (rank == 0) print *, total
    call MPI_Finalize(code)
end program
