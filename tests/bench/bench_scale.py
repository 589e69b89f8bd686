"""a round by the number of ranks, real and simulated, with 1,000 series changed on every rank"""

import os
import subprocess
from contextlib import ExitStack
from statistics import median

import harness
import measure
from harness import BUILD
from job import Job

SERIES = 1000
REAL = (2, 4, 8, 16, 32, 64)
SIMULATED = (2, 8, 64, 512, 4096)
PLOT = BUILD / "scale.svg"
PANELS = ("A round, ms", "The root's traffic a round, KB", "The root's messages a round",
          "The root's CPU a round, ms")

Figures = list[float]  # one for each panel


def real(ranks: int) -> Figures:
    def spent() -> list[float]:
        status = job.pushers[0].status()
        return [status.tree_bytes / 1e3, status.tree_messages,
                1e3 * measure.cpu_seconds(job.nodes[0].pid)]

    def turn() -> Figures:
        seconds = job.round_seconds(on_start=lambda: marks.append(spent()))
        marks.append(spent())
        costs = (end - start for start, end in zip(*marks[-2:]))
        return [1e3 * seconds, *costs]

    marks: list[list[float]] = []
    with ExitStack() as stack:
        job = Job(stack, ranks, "1s" if ranks > 16 else "300ms", range(SERIES))
        job.round_seconds()
        figures = [median(column) for column in zip(*(turn() for _ in range(3)))]
        job.check()
    return figures


def simulated(ranks: int) -> Figures:
    printed = harness.run(measure.PROGRAMS / "bench_simulated_round", ranks, SERIES).stdout
    seconds, size, messages, cpu_seconds = map(float, printed.split())
    return [1e3 * seconds, size / 1e3, messages, 1e3 * cpu_seconds]


def plot(lines: dict[str, dict[int, Figures]]) -> None:
    script = ["set terminal svg size 860,540 font 'sans,12' background 'white'",
              f"set output '{PLOT}'", "set logscale x 2", "set xtics 4", "set xlabel 'ranks'",
              "set yrange [0:*]", "set grid", "set multiplot layout 2,2"]
    for number, points in enumerate(lines.values()):
        rows = (" ".join(map(str, [ranks, *figures])) for ranks, figures in points.items())
        script += [f"$line{number} << END", *rows, "END"]
    for column, title in enumerate(PANELS, 2):
        curves = (f"$line{n} using 1:{column} with linespoints lw 2 pt 7 ps 0.5 dt {n + 1} "
                  f"title '{label}'" for n, label in enumerate(lines))
        key = "set key top left Left reverse" if title == PANELS[1] else "unset key"
        script += [f'set title "{title}"', key, "plot " + ", ".join(curves)]
    subprocess.run(["gnuplot"], input="\n".join([*script, "unset multiplot\n"]), text=True,
                   check=True)


def run() -> bool:
    lines = {f"real, on {len(os.sched_getaffinity(0))} cores": {n: real(n) for n in REAL},
             "simulated, a core each": {n: simulated(n) for n in SIMULATED}}
    print("ranks: " + "; ".join(PANELS))
    for label, points in lines.items():
        print(label)
        for ranks, figures in points.items():
            print(f"{ranks:>6}" + "".join(f"{figure:>10.1f}" for figure in figures))
    plot(lines)
    print(f"plotted in {PLOT}")
    return True
