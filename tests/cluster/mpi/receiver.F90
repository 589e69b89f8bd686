! Makes the calls that have the most arguments and a string, and then waits for a message from rank 0.
! BINDING is 77 for mpif.h, 90 for `use mpi` and 2008 for `use mpi_f08`.
program receiver
#if BINDING == 2008
    use mpi_f08
    implicit none
    type(MPI_File) :: file
#elif BINDING == 90
    use mpi
    implicit none
    integer :: file
#else
    implicit none
    include "mpif.h"
    integer :: file
#endif
    integer :: rank, value, code
    character(200) :: path
    logical :: exists

    call MPI_Init(code)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, code)
    code = -1
    call MPI_Sendrecv(rank, 1, MPI_INTEGER, 0, 5, value, 1, MPI_INTEGER, 0, 5, MPI_COMM_SELF, &
                      MPI_STATUS_IGNORE, code)
    if (value /= rank .or. code /= MPI_SUCCESS) error stop "MPI_Sendrecv"
    call get_command_argument(1, path)
    call MPI_File_open(MPI_COMM_SELF, trim(path), MPI_MODE_CREATE + MPI_MODE_WRONLY, &
                       MPI_INFO_NULL, file, code)
    call MPI_File_close(file, code)
    inquire (file=path, exist=exists)
    if (.not. exists) error stop "MPI_File_open"
#if BINDING == 2008
    call MPI_Recv(value, 1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    call MPI_Finalize()
#else
    call MPI_Recv(value, 1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, code)
    call MPI_Finalize(code)
#endif
    if (value /= rank) error stop "MPI_Recv"
end program
