! libwelford for Fortran 2008: pushes samples to a Welford cluster and asks it for their statistics.
! Compile this file with your program, and link with -lwelford. welford.h describes each call.
!
! Every call takes an optional `stat`, which gets WELFORD_OK or another status, and client%error()
! then says why. Without `stat`, a client writes its first failure to the error unit, and the
! program goes on. The blanks at the end of a string are dropped.
module welford
    use, intrinsic :: iso_c_binding
    use, intrinsic :: iso_fortran_env, only: error_unit
    implicit none
    private

    integer, parameter, public :: WELFORD_OK = 0, WELFORD_INVALID = 1, WELFORD_FULL = 2, &
        WELFORD_TIMED_OUT = 3, WELFORD_UNREACHABLE = 4, WELFORD_REFUSED = 5, &
        WELFORD_IN_DOUBT = 6, WELFORD_NO_MEMORY = 7, WELFORD_FORKED = 8
    integer, parameter, public :: WELFORD_FOREVER = -1
    integer, parameter, public :: WELFORD_COMPARE_BOTH = 1, WELFORD_COMPARE_HIGH = 2, &
        WELFORD_COMPARE_LOW = 3
    integer, parameter, public :: WELFORD_COUNT_ACCEPTED = 0, WELFORD_COUNT_ACKNOWLEDGED = 1, &
        WELFORD_COUNT_REFUSED_BY_NODE = 2, WELFORD_COUNT_IN_DOUBT = 3, &
        WELFORD_COUNT_IN_FLIGHT = 4, WELFORD_COUNT_UNSENT = 5, WELFORD_COUNT_REFUSED_BY_LIBRARY = 6
    public :: welford_tag

    integer, parameter :: DEFAULT_TIMEOUT_MS = 10000
    integer, parameter :: TAG_LENGTH = 256

    type, public, bind(c) :: welford_series
        integer(c_int32_t) :: id = 0
    end type

    type :: string
        character(:), allocatable :: text
    end type

    ! A figure that is not defined is NaN.
    type, public :: welford_statistics
        character(:), allocatable :: name
        real(c_double) :: count, sum, mean, m2, variance, stddev, sample_variance, sample_stddev
        real(c_double) :: min, max, last, rate, count_rate, last_sum, distinct
        real(c_double), allocatable :: quantiles(:) ! in the order that they were asked for
        real(c_double) :: quantiles_covered
        real(c_double) :: value, score ! of a comparison, as are the next three
        logical :: odd, slight, apart
        type(string), allocatable, private :: tags(:)
    contains
        procedure :: tag => tag_of
    end type

    type, public :: welford_answer
        type(welford_statistics), allocatable :: series(:) ! empty after a failure
        integer(c_int64_t) :: epoch = 0, from_unix_ms = 0, to_unix_ms = 0
        real(c_double) :: age_seconds = 0, covered = 0
        integer :: nodes_reporting = 0, nodes_expected = 0
        logical :: stale = .true., clipped = .false.
    end type

    ! One thread uses a client at a time. A copy shares the original's handle: close only one.
    type, public :: welford_client
        private
        type(c_ptr) :: handle = c_null_ptr
        logical :: has_warned = .false.
        character(:), allocatable :: message
    contains
        procedure :: open => open_client, close => close_client, error => error_of
        procedure :: open_series, release_series, push_summary, poll, flush => flush_client
        procedure :: count => count_of, ask
        generic :: push => push_f64, push_f32, push_f64_1, push_f32_1, push_f64_2, push_f32_2, &
            push_f64_3, push_f32_3, push_each, push_table, push_named
        procedure, private :: push_f64, push_f32, push_f64_1, push_f32_1, push_f64_2, push_f32_2, &
            push_f64_3, push_f32_3, push_each, push_table, push_named
    end type

    ! Gives "key=value" at one length, so that tags fit in one array constructor.
    interface welford_tag
        module procedure tag_of_text, tag_of_int32, tag_of_int64
    end interface

    ! ---- welford.h. Its structures only grow at their ends, so these are their beginnings. ----

    type, bind(c) :: c_query
        integer(c_size_t) :: size = 0
        type(c_ptr) :: pattern = c_null_ptr, tags = c_null_ptr
        integer(c_int64_t) :: fresh = 0, window_ms = 0, merge = 0
        type(c_ptr) :: by = c_null_ptr
        integer(c_int64_t) :: compare = 0
        real(c_double) :: min_effect = 0
        integer(c_int64_t) :: top = 0
        type(c_ptr) :: stat = c_null_ptr, quantiles = c_null_ptr
        integer(c_size_t) :: quantile_count = 0
        integer(c_int64_t) :: histogram = 0, from_unix_ms = 0, to_unix_ms = 0
        integer(c_int64_t) :: timeline = 0, step_ms = 0
    end type

    type, bind(c) :: c_coverage
        integer(c_int64_t) :: epoch
        real(c_double) :: age_seconds
        logical(c_bool) :: stale
        integer(c_int32_t) :: nodes_reporting, nodes_expected
        integer(c_int64_t) :: from_unix_ms, to_unix_ms
        type(c_ptr) :: absent
        integer(c_int64_t) :: window_ms
        logical(c_bool) :: clipped
        type(c_ptr) :: late
        real(c_double) :: covered
    end type

    type, bind(c) :: c_statistics
        type(c_ptr) :: name, tags
        real(c_double) :: count, sum, mean, m2, variance, stddev, sample_variance, sample_stddev
        real(c_double) :: min, max, last, score
        logical(c_bool) :: odd, slight, apart
        real(c_double) :: value, rate, count_rate, last_sum, distinct
        type(c_ptr) :: quantiles
        integer(c_size_t) :: quantile_count
        real(c_double) :: quantiles_covered
    end type

    ! Holds strings as C takes them: each ends in a NUL, and their list in a NULL.
    type :: c_strings
        character(kind=c_char), allocatable :: bytes(:)
        type(c_ptr), allocatable :: list(:)
    end type

    interface
        integer(c_int) function c_open(servers, handle) bind(c, name="welford_open")
            import
            character(kind=c_char), intent(in) :: servers(*)
            type(c_ptr), intent(out) :: handle
        end function
        integer(c_int) function c_close(handle, timeout_ms) bind(c, name="welford_close")
            import
            type(c_ptr), value :: handle
            integer(c_int), value :: timeout_ms
        end function
        type(c_ptr) function c_error(handle) bind(c, name="welford_error")
            import
            type(c_ptr), value :: handle
        end function
        integer(c_int) function c_set_cluster(handle, cluster) bind(c, name="welford_set_cluster")
            import
            type(c_ptr), value :: handle
            character(kind=c_char), intent(in) :: cluster(*)
        end function
        integer(c_int) function c_set_token_file(handle, token_file) &
                bind(c, name="welford_set_token_file")
            import
            type(c_ptr), value :: handle
            character(kind=c_char), intent(in) :: token_file(*)
        end function
        integer(c_int) function c_set_tls(handle, ca_file) bind(c, name="welford_set_tls")
            import
            type(c_ptr), value :: handle
            character(kind=c_char), intent(in) :: ca_file(*)
        end function
        integer(c_int) function c_set_block_ms(handle, block_ms) &
                bind(c, name="welford_set_block_ms")
            import
            type(c_ptr), value :: handle
            integer(c_int), value :: block_ms
        end function
        integer(c_int) function c_series_open(handle, name, tags, series) &
                bind(c, name="welford_series_open")
            import
            type(c_ptr), value :: handle
            character(kind=c_char), intent(in) :: name(*)
            type(c_ptr), value :: tags
            type(welford_series), intent(inout) :: series
        end function
        integer(c_int) function c_series_release(handle, series) &
                bind(c, name="welford_series_release")
            import
            type(c_ptr), value :: handle
            integer(c_int32_t), value :: series
        end function
        integer(c_int) function c_push(handle, series, value) bind(c, name="welford_push")
            import
            type(c_ptr), value :: handle
            integer(c_int32_t), value :: series
            real(c_double), value :: value
        end function
        integer(c_int) function c_push_weighted(handle, series, value, weight) &
                bind(c, name="welford_push_weighted")
            import
            type(c_ptr), value :: handle
            integer(c_int32_t), value :: series
            real(c_double), value :: value, weight
        end function
        integer(c_int) function c_push_f64(handle, series, values, count) &
                bind(c, name="welford_push_f64")
            import
            type(c_ptr), value :: handle
            integer(c_int32_t), value :: series
            real(c_double), intent(in) :: values(*)
            integer(c_size_t), value :: count
        end function
        integer(c_int) function c_push_f32(handle, series, values, count) &
                bind(c, name="welford_push_f32")
            import
            type(c_ptr), value :: handle
            integer(c_int32_t), value :: series
            real(c_float), intent(in) :: values(*)
            integer(c_size_t), value :: count
        end function
        integer(c_int) function c_push_interleaved(handle, series, values, count) &
                bind(c, name="welford_push_interleaved")
            import
            type(c_ptr), value :: handle
            type(welford_series), intent(in) :: series(*)
            real(c_double), intent(in) :: values(*)
            integer(c_size_t), value :: count
        end function
        integer(c_int) function c_push_columns_f64(handle, series, values, rows, columns, stride) &
                bind(c, name="welford_push_columns_f64")
            import
            type(c_ptr), value :: handle
            type(welford_series), intent(in) :: series(*)
            real(c_double), intent(in) :: values(*)
            integer(c_size_t), value :: rows, columns, stride
        end function
        integer(c_int) function c_push_summary(handle, series, count, mean, m2, min, max) &
                bind(c, name="welford_push_summary")
            import
            type(c_ptr), value :: handle
            integer(c_int32_t), value :: series
            real(c_double), value :: count, mean, m2
            type(c_ptr), value :: min, max
        end function
        integer(c_int) function c_push_named(handle, name, tags, value) &
                bind(c, name="welford_push_named")
            import
            type(c_ptr), value :: handle
            character(kind=c_char), intent(in) :: name(*)
            type(c_ptr), value :: tags
            real(c_double), value :: value
        end function
        integer(c_int) function c_poll(handle) bind(c, name="welford_poll")
            import
            type(c_ptr), value :: handle
        end function
        integer(c_int) function c_flush(handle, timeout_ms) bind(c, name="welford_flush")
            import
            type(c_ptr), value :: handle
            integer(c_int), value :: timeout_ms
        end function
        integer(c_int64_t) function c_count(handle, counter) bind(c, name="welford_count")
            import
            type(c_ptr), value :: handle
            integer(c_int), value :: counter
        end function
        integer(c_int) function c_ask(handle, query, timeout_ms, answer) &
                bind(c, name="welford_ask")
            import
            type(c_ptr), value :: handle
            type(c_query), intent(in) :: query
            integer(c_int), value :: timeout_ms
            type(c_ptr), intent(out) :: answer
        end function
        type(c_ptr) function c_answer_coverage(answer) bind(c, name="welford_answer_coverage")
            import
            type(c_ptr), value :: answer
        end function
        integer(c_size_t) function c_answer_size(answer) bind(c, name="welford_answer_size")
            import
            type(c_ptr), value :: answer
        end function
        type(c_ptr) function c_answer_at(answer, index) bind(c, name="welford_answer_at")
            import
            type(c_ptr), value :: answer
            integer(c_size_t), value :: index
        end function
        real(c_double) function c_quantile_of(statistics, quantile) &
                bind(c, name="welford_quantile_of")
            import
            type(c_ptr), value :: statistics
            real(c_double), value :: quantile
        end function
        integer(c_size_t) function c_strlen(text) bind(c, name="strlen")
            import
            type(c_ptr), value :: text
        end function
        subroutine c_answer_free(answer) bind(c, name="welford_answer_free")
            import
            type(c_ptr), value :: answer
        end subroutine
    end interface

contains

    ! ---- Strings ----

    pure function to_c(text)
        character(*), intent(in) :: text
        character(len_trim(text) + 1, c_char) :: to_c
        to_c = trim(text) // c_null_char
    end function

    function from_c(pointer) result(text)
        type(c_ptr), intent(in) :: pointer
        character(:), allocatable :: text
        character(kind=c_char), pointer :: bytes(:)
        integer :: i
        call c_f_pointer(pointer, bytes, [c_strlen(pointer)])
        allocate (character(size(bytes)) :: text)
        do i = 1, size(bytes)
            text(i:i) = bytes(i)
        end do
    end function

    ! Returns a list that is valid as long as `holder` is, or NULL without `texts`.
    type(c_ptr) function list_to_c(texts, holder) result(list)
        character(*), intent(in), optional :: texts(:)
        type(c_strings), intent(out), target :: holder
        integer :: i, first
        list = c_null_ptr
        if (.not. present(texts)) return
        allocate (holder%bytes(size(texts)*(len(texts) + 1)), holder%list(size(texts) + 1))
        holder%list = c_null_ptr
        do i = 1, size(texts)
            first = (i - 1)*(len(texts) + 1) + 1
            holder%bytes(first:first + len_trim(texts(i))) = transfer(to_c(texts(i)), holder%bytes)
            holder%list(i) = c_loc(holder%bytes(first))
        end do
        list = c_loc(holder%list)
    end function

    function list_from_c(list) result(texts)
        type(c_ptr), intent(in) :: list
        type(string), allocatable :: texts(:)
        type(c_ptr), pointer :: items(:)
        integer :: i, count
        count = 0
        do
            call c_f_pointer(list, items, [count + 1])
            if (.not. c_associated(items(count + 1))) exit
            count = count + 1
        end do
        allocate (texts(count))
        do i = 1, count
            texts(i)%text = from_c(items(i))
        end do
    end function

    ! A tag that does not fit is made one that the library refuses, since two could be cut to one.
    pure character(TAG_LENGTH) function tag_of_text(key, value) result(tag)
        character(*), intent(in) :: key, value
        tag = trim(key) // "=" // value
        if (len_trim(key) + 1 + len_trim(value) > TAG_LENGTH) &
            tag = "welford_tag takes 256 characters"
    end function

    pure character(TAG_LENGTH) function tag_of_int64(key, value) result(tag)
        character(*), intent(in) :: key
        integer(c_int64_t), intent(in) :: value
        character(20) :: digits
        write (digits, "(i0)") value
        tag = tag_of_text(key, digits)
    end function

    pure character(TAG_LENGTH) function tag_of_int32(key, value) result(tag)
        character(*), intent(in) :: key
        integer(c_int32_t), intent(in) :: value
        tag = tag_of_int64(key, int(value, c_int64_t))
    end function

    ! ---- Failures ----

    subroutine fail(client, status, message, stat)
        class(welford_client), intent(inout) :: client
        integer, intent(in) :: status
        character(*), intent(in) :: message
        integer, intent(out), optional :: stat
        client%message = message
        if (present(stat)) then
            stat = status
        else if (.not. client%has_warned) then
            write (error_unit, "(2a)") "welford: ", message
            client%has_warned = .true.
        end if
    end subroutine

    subroutine check(client, status, stat)
        class(welford_client), intent(inout) :: client
        integer(c_int), intent(in) :: status
        integer, intent(out), optional :: stat
        if (status == WELFORD_OK) then
            if (present(stat)) stat = WELFORD_OK
        else if (c_associated(client%handle)) then
            call fail(client, int(status), from_c(c_error(client%handle)), stat)
        else
            call fail(client, int(status), "the client is not open", stat)
        end if
    end subroutine

    ! Describes the client's latest failure.
    function error_of(client) result(message)
        class(welford_client), intent(in) :: client
        character(:), allocatable :: message
        message = ""
        if (allocated(client%message)) message = client%message
    end function

    ! ---- The client ----

    integer(c_int) function timeout_or_default(timeout_ms)
        integer, intent(in), optional :: timeout_ms
        timeout_or_default = DEFAULT_TIMEOUT_MS
        if (present(timeout_ms)) timeout_or_default = int(timeout_ms, c_int)
    end function

    ! A setting that is left out comes from the environment, as in C. After a failure the client
    ! stays closed, so that nothing is sent without a setting such as `tls_ca`.
    subroutine open_client(client, servers, cluster, tls_ca, token_file, block_ms, stat)
        class(welford_client), intent(inout) :: client
        character(*), intent(in), optional :: servers, cluster, tls_ca, token_file
        integer, intent(in), optional :: block_ms
        integer, intent(out), optional :: stat
        integer(c_int) :: status
        if (c_associated(client%handle)) then
            call fail(client, WELFORD_INVALID, "the client is already open", stat)
            return
        end if
        if (present(servers)) then
            status = c_open(to_c(servers), client%handle)
        else
            status = c_open(c_null_char, client%handle)
        end if
        associate (handle => client%handle)
            if (status == 0 .and. present(cluster)) status = c_set_cluster(handle, to_c(cluster))
            if (status == 0 .and. present(tls_ca)) status = c_set_tls(handle, to_c(tls_ca))
            if (status == 0 .and. present(token_file)) &
                status = c_set_token_file(handle, to_c(token_file))
            if (status == 0 .and. present(block_ms)) &
                status = c_set_block_ms(handle, int(block_ms, c_int))
        end associate
        call check(client, status, stat)
        if (status /= WELFORD_OK) call free_handle(client)
    end subroutine

    subroutine free_handle(client)
        class(welford_client), intent(inout) :: client
        integer(c_int) :: ignored
        ignored = c_close(client%handle, 0_c_int)
        client%handle = c_null_ptr
    end subroutine

    ! Flushes, and frees the handle.
    subroutine close_client(client, timeout_ms, stat)
        class(welford_client), intent(inout) :: client
        integer, intent(in), optional :: timeout_ms
        integer, intent(out), optional :: stat
        if (present(stat)) stat = WELFORD_OK
        if (c_associated(client%handle)) call client%flush(timeout_ms, stat)
        call free_handle(client)
    end subroutine

    subroutine flush_client(client, timeout_ms, stat)
        class(welford_client), intent(inout) :: client
        integer, intent(in), optional :: timeout_ms
        integer, intent(out), optional :: stat
        call check(client, c_flush(client%handle, timeout_or_default(timeout_ms)), stat)
    end subroutine

    subroutine poll(client, stat)
        class(welford_client), intent(inout) :: client
        integer, intent(out), optional :: stat
        call check(client, c_poll(client%handle), stat)
    end subroutine

    integer(c_int64_t) function count_of(client, counter)
        class(welford_client), intent(in) :: client
        integer, intent(in) :: counter
        count_of = c_count(client%handle, int(counter, c_int))
    end function

    ! ---- Series. `tags` are "key=value". ----

    subroutine open_series(client, series, name, tags, stat)
        class(welford_client), intent(inout) :: client
        type(welford_series), intent(out) :: series
        character(*), intent(in) :: name
        character(*), intent(in), optional :: tags(:)
        integer, intent(out), optional :: stat
        type(c_strings), target :: holder
        type(c_ptr) :: list
        list = list_to_c(tags, holder)
        call check(client, c_series_open(client%handle, to_c(name), list, series), stat)
    end subroutine

    subroutine release_series(client, series, stat)
        class(welford_client), intent(inout) :: client
        type(welford_series), intent(inout) :: series
        integer, intent(out), optional :: stat
        call check(client, c_series_release(client%handle, series%id), stat)
        series%id = 0
    end subroutine

    ! ---- Pushing ----

    subroutine push_f64(client, series, value, weight, stat)
        class(welford_client), intent(inout) :: client
        type(welford_series), intent(in) :: series
        real(c_double), intent(in) :: value
        real(c_double), intent(in), optional :: weight
        integer, intent(out), optional :: stat
        if (present(weight)) then
            call check(client, c_push_weighted(client%handle, series%id, value, weight), stat)
        else
            call check(client, c_push(client%handle, series%id, value), stat)
        end if
    end subroutine

    subroutine push_f32(client, series, value, stat)
        class(welford_client), intent(inout) :: client
        type(welford_series), intent(in) :: series
        real(c_float), intent(in) :: value
        integer, intent(out), optional :: stat
        call push_f64(client, series, real(value, c_double), stat=stat)
    end subroutine

    subroutine push_f64_1(client, series, values, stat)
        class(welford_client), intent(inout) :: client
        type(welford_series), intent(in) :: series
        real(c_double), intent(in) :: values(:)
        integer, intent(out), optional :: stat
        call check(client, c_push_f64(client%handle, series%id, values, &
                                      size(values, kind=c_size_t)), stat)
    end subroutine

    subroutine push_f32_1(client, series, values, stat)
        class(welford_client), intent(inout) :: client
        type(welford_series), intent(in) :: series
        real(c_float), intent(in) :: values(:)
        integer, intent(out), optional :: stat
        call check(client, c_push_f32(client%handle, series%id, values, &
                                      size(values, kind=c_size_t)), stat)
    end subroutine

    subroutine push_f64_2(client, series, values, stat)
        class(welford_client), intent(inout) :: client
        type(welford_series), intent(in) :: series
        real(c_double), intent(in) :: values(:, :)
        integer, intent(out), optional :: stat
        call check(client, c_push_f64(client%handle, series%id, values, &
                                      size(values, kind=c_size_t)), stat)
    end subroutine

    subroutine push_f32_2(client, series, values, stat)
        class(welford_client), intent(inout) :: client
        type(welford_series), intent(in) :: series
        real(c_float), intent(in) :: values(:, :)
        integer, intent(out), optional :: stat
        call check(client, c_push_f32(client%handle, series%id, values, &
                                      size(values, kind=c_size_t)), stat)
    end subroutine

    subroutine push_f64_3(client, series, values, stat)
        class(welford_client), intent(inout) :: client
        type(welford_series), intent(in) :: series
        real(c_double), intent(in) :: values(:, :, :)
        integer, intent(out), optional :: stat
        call check(client, c_push_f64(client%handle, series%id, values, &
                                      size(values, kind=c_size_t)), stat)
    end subroutine

    subroutine push_f32_3(client, series, values, stat)
        class(welford_client), intent(inout) :: client
        type(welford_series), intent(in) :: series
        real(c_float), intent(in) :: values(:, :, :)
        integer, intent(out), optional :: stat
        call check(client, c_push_f32(client%handle, series%id, values, &
                                      size(values, kind=c_size_t)), stat)
    end subroutine

    ! values(i) belongs to series(i).
    subroutine push_each(client, series, values, stat)
        class(welford_client), intent(inout) :: client
        type(welford_series), intent(in) :: series(:)
        real(c_double), intent(in) :: values(:)
        integer, intent(out), optional :: stat
        if (size(values) /= size(series)) then
            call fail(client, WELFORD_INVALID, "size(values) is not size(series)", stat)
        else
            call check(client, c_push_interleaved(client%handle, series, values, &
                                                  size(values, kind=c_size_t)), stat)
        end if
    end subroutine

    ! values(i, :) belong to series(i).
    subroutine push_table(client, series, values, stat)
        class(welford_client), intent(inout) :: client
        type(welford_series), intent(in) :: series(:)
        real(c_double), intent(in) :: values(:, :)
        integer, intent(out), optional :: stat
        integer(c_size_t) :: width
        width = size(series, kind=c_size_t)
        if (size(values, 1) /= width) then
            call fail(client, WELFORD_INVALID, "size(values, 1) is not size(series)", stat)
        else
            call check(client, c_push_columns_f64(client%handle, series, values, &
                                                  size(values, 2, c_size_t), width, width), stat)
        end if
    end subroutine

    subroutine push_named(client, name, value, tags, stat)
        class(welford_client), intent(inout) :: client
        character(*), intent(in) :: name
        real(c_double), intent(in) :: value
        character(*), intent(in), optional :: tags(:)
        integer, intent(out), optional :: stat
        type(c_strings), target :: holder
        type(c_ptr) :: list
        list = list_to_c(tags, holder)
        call check(client, c_push_named(client%handle, to_c(name), list, value), stat)
    end subroutine

    ! `m2` is the sum of squared distances from the mean.
    subroutine push_summary(client, series, count, mean, m2, min, max, stat)
        class(welford_client), intent(inout) :: client
        type(welford_series), intent(in) :: series
        real(c_double), intent(in) :: count, mean, m2
        real(c_double), intent(in), optional, target :: min, max
        integer, intent(out), optional :: stat
        type(c_ptr) :: least, most
        least = c_null_ptr
        most = c_null_ptr
        if (present(min)) least = c_loc(min)
        if (present(max)) most = c_loc(max)
        call check(client, c_push_summary(client%handle, series%id, count, mean, m2, least, most), &
                   stat)
    end subroutine

    ! ---- Asking ----

    ! The arguments are the fields of struct welford_query, whose `stat` is `statistic` here.
    subroutine ask(client, answer, pattern, tags, fresh, window_ms, merge, by, quantiles, compare, &
                   statistic, min_effect, top, from_unix_ms, to_unix_ms, timeout_ms, stat)
        class(welford_client), intent(inout) :: client
        type(welford_answer), intent(out) :: answer
        character(*), intent(in) :: pattern
        character(*), intent(in), optional :: tags(:), by(:), statistic
        logical, intent(in), optional :: fresh, merge
        integer, intent(in), optional :: window_ms, compare, top, timeout_ms
        real(c_double), intent(in), optional :: quantiles(:), min_effect
        integer(c_int64_t), intent(in), optional :: from_unix_ms, to_unix_ms
        integer, intent(out), optional :: stat
        type(c_query) :: query
        type(c_strings), target :: pattern_holder, tags_holder, by_holder, statistic_holder
        real(c_double), allocatable, target :: levels(:)
        type(c_ptr) :: found

        query%size = c_sizeof(query)
        query%pattern = text_to_c(pattern, pattern_holder)
        query%tags = list_to_c(tags, tags_holder)
        query%by = list_to_c(by, by_holder)
        query%fresh = flag_to_c(fresh)
        query%merge = flag_to_c(merge)
        if (present(statistic)) query%stat = text_to_c(statistic, statistic_holder)
        if (present(window_ms)) query%window_ms = window_ms
        if (present(compare)) query%compare = compare
        if (present(top)) query%top = top
        if (present(from_unix_ms)) query%from_unix_ms = from_unix_ms
        if (present(to_unix_ms)) query%to_unix_ms = to_unix_ms
        if (present(min_effect)) then
            query%min_effect = min_effect
            if (abs(min_effect) <= 0) query%min_effect = -1 ! WELFORD_ANY_EFFECT: 0 is C's default
        end if
        if (present(quantiles)) then
            allocate (levels, source=quantiles)
        else
            allocate (levels, source=[0.5_c_double, 0.9_c_double, 0.99_c_double])
        end if
        query%quantile_count = size(levels, kind=c_size_t)
        if (size(levels) > 0) query%quantiles = c_loc(levels)

        found = c_null_ptr
        call check(client, c_ask(client%handle, query, timeout_or_default(timeout_ms), found), stat)
        if (c_associated(found)) then
            call copy_answer(found, levels, answer)
            call c_answer_free(found)
        else
            allocate (answer%series(0))
        end if
    end subroutine

    type(c_ptr) function text_to_c(text, holder)
        character(*), intent(in) :: text
        type(c_strings), intent(out), target :: holder
        holder%bytes = transfer(to_c(text), [c_null_char])
        text_to_c = c_loc(holder%bytes)
    end function

    integer(c_int64_t) function flag_to_c(flag)
        logical, intent(in), optional :: flag
        flag_to_c = 0
        if (present(flag)) flag_to_c = merge(1, 0, flag)
    end function

    subroutine copy_answer(found, levels, answer)
        type(c_ptr), intent(in) :: found
        real(c_double), intent(in) :: levels(:)
        type(welford_answer), intent(inout) :: answer
        type(c_coverage), pointer :: coverage
        integer(c_size_t) :: i
        call c_f_pointer(c_answer_coverage(found), coverage)
        answer%epoch = coverage%epoch
        answer%from_unix_ms = coverage%from_unix_ms
        answer%to_unix_ms = coverage%to_unix_ms
        answer%age_seconds = coverage%age_seconds
        answer%covered = coverage%covered
        answer%nodes_reporting = coverage%nodes_reporting
        answer%nodes_expected = coverage%nodes_expected
        answer%stale = coverage%stale
        answer%clipped = coverage%clipped
        allocate (answer%series(c_answer_size(found)))
        do i = 1, size(answer%series, kind=c_size_t)
            call copy_series(c_answer_at(found, i - 1), levels, answer%series(i))
        end do
    end subroutine

    subroutine copy_series(found, levels, series)
        type(c_ptr), intent(in) :: found
        real(c_double), intent(in) :: levels(:)
        type(welford_statistics), intent(out) :: series
        type(c_statistics), pointer :: from
        integer :: i
        call c_f_pointer(found, from)
        series%name = from_c(from%name)
        series%tags = list_from_c(from%tags)
        series%quantiles = [(c_quantile_of(found, levels(i)), i=1, size(levels))]
        series%count = from%count
        series%sum = from%sum
        series%mean = from%mean
        series%m2 = from%m2
        series%variance = from%variance
        series%stddev = from%stddev
        series%sample_variance = from%sample_variance
        series%sample_stddev = from%sample_stddev
        series%min = from%min
        series%max = from%max
        series%last = from%last
        series%rate = from%rate
        series%count_rate = from%count_rate
        series%last_sum = from%last_sum
        series%distinct = from%distinct
        series%quantiles_covered = from%quantiles_covered
        series%value = from%value
        series%score = from%score
        series%odd = from%odd
        series%slight = from%slight
        series%apart = from%apart
    end subroutine

    ! The value of one of the series' tags, or "" if it has no such tag.
    function tag_of(series, key) result(value)
        class(welford_statistics), intent(in) :: series
        character(*), intent(in) :: key
        character(:), allocatable :: value
        integer :: i
        value = ""
        do i = 1, size(series%tags)
            if (index(series%tags(i)%text, trim(key) // "=") == 1) &
                value = series%tags(i)%text(len_trim(key) + 2:)
        end do
    end function

end module
