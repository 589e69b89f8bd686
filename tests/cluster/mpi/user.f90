! Uses each call of the module, and prints what test_fortran.py cannot ask a node for.
program user
    use, intrinsic :: iso_fortran_env, only: int64, real32, real64
    use welford
    implicit none
    type(welford_client) :: client, closed
    type(welford_series) :: x, pair(2), rank
    type(welford_answer) :: answer
    character(30) :: padded = "f.x"
    real(real64) :: cube(2, 2, 2)
    integer :: stat, i

    call client%open(servers="127.0.0.1:", stat=stat)
    print "(i0, 1x, a)", stat, client%error()
    call client%open()
    call client%open_series(x, padded, [welford_tag("job", "é b"), welford_tag("rank", -3)])
    cube = reshape([(i, i=1, 8)], shape(cube))
    call client%push(x, 10.0_real64)
    call client%push(x, 20.0_real32)
    call client%push(x, cube(1, :, 2))
    call client%push(x, cube(:, 1, :))
    call client%push(x, cube)
    call client%push(x, real(cube(:, 1, 1), real32))
    call client%push(x, real(cube(:, :, 1), real32))
    call client%push(x, real(cube, real32))
    call client%push(x, cube(1:0, 1, 1))
    call client%push(x, 30.0_real64, weight=2.0_real64)

    call client%open_series(pair(1), "f.first")
    call client%open_series(pair(2), "f.second", ["a=b"])
    call client%push(pair, [100.0_real64, 200.0_real64])
    call client%push(pair, cube(:, :, 1))
    call client%push(pair, [1.0_real64], stat)
    print "(i0, 1x, a)", stat, client%error()
    call client%release_series(pair(1))
    call client%push("f.named", 1.5_real64, [welford_tag("step", 2_int64**40)])
    call client%push("f.named", 1.5_real64, [welford_tag("long", repeat("x", 300))], stat)
    print "(i0)", stat
    do i = 1, 5
        call client%open_series(rank, "f.step", [welford_tag("rank", i)])
        call client%push_summary(rank, 500.0_real64, merge(2, 1, i == 4)*1.0_real64, 0.5_real64, &
                                 max=9.0_real64)
    end do
    call client%poll()
    call client%flush(60000)
    print "(i0)", client%count(WELFORD_COUNT_ACKNOWLEDGED)

    call client%ask(answer, padded, tags=["rank=-*"], fresh=.true., window_ms=600000, &
                    quantiles=[1.0_real64, 0.5_real64], timeout_ms=60000)
    associate (s => answer%series(1))
        print "(*(a, :, '|'))", s%name, s%tag("job"), s%tag("jo"), s%tag("rank")
        print "(*(es25.17))", s%count, s%sum, s%mean, s%m2, s%variance, s%stddev, &
            s%sample_variance, s%sample_stddev, s%min, s%max, s%last, s%last_sum, &
            s%quantiles_covered, s%quantiles, answer%covered
    end associate
    print "(2(i0, 1x), l1)", answer%nodes_reporting, answer%nodes_expected, answer%epoch > 0
    call client%ask(answer, "f.step", by=["rank"], compare=WELFORD_COMPARE_HIGH, statistic="mean", &
                    top=2, timeout_ms=60000)
    print "(i0, 1x, a, 2l2, f4.1)", size(answer%series), answer%series(1)%tag("rank"), &
        answer%series%odd, answer%series(1)%value
    call client%ask(answer, "f.step", compare=WELFORD_COMPARE_HIGH, stat=stat)
    print "(l1, 1x, i0)", stat /= WELFORD_OK, size(answer%series)
    call client%close(stat=stat)
    print "(i0)", stat

    call closed%push(x, 1.0_real64)
    call closed%push(x, 1.0_real64)
    call closed%close()
end program
