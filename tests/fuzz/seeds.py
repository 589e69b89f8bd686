"""Usage: seeds.py FOLDER. Writes the inputs that the fuzzers start from, a subfolder each,
and the words that they insert, in NAME.dict."""

import struct
import subprocess
import sys
from pathlib import Path

import otlp_seeds

PROTO = Path(__file__).resolve().parents[2] / "proto"

STATSD = [
    "t:2.5|ms\nt:123.456|ms\r\nt:-1e3|ms\nt:.5|h\n\nt:1234567.1234567|ms",
    "n:1|c|@0.25\nn:2|c|@0.25\nx:1|c:200|ms|@0.5:7|g\nt:1:2:3|d|@0.5|#a:b\n",
    "g:7|g\ng:+1|g\ng:0|g\ng:-5|g\ng:4|g|c:f1ce|T1656581400\n",
    "t,b=2,a=1:1|ms\nt;a=1;b=2:1|ms\nt:1|ms|#url:http://h:80,canary,role:b,role:a\n" * 2,
    "_e{5,4}:title|text\n_sc|db|0\nu:alice|s\nt:NaN|ms\nt:1e200|ms\nt:1\n:1|ms\n",
    "g:1|g\n" * 300,
    "".join(f"{'n' * (50 + i % 20)}:{i}.25|ms|#{'k' * (i % 2 * 60)}\n" for i in range(200)),
    "t:1|ms|#" + ",".join(f"k{i % 70}:{i}" for i in range(250)),
    "t:1|ms|" + "x" * 65600 + "\nt:1|ms\n",
    "a:1|cb:2|ms|@0.5c:3|g|@0.25d:4|s5xx:1|c|@0.01e:1|ms\nf:1|cg:2|c",
    "GET / HTTP/1.1\r\n\r\n",
    "A::B.c:1|ms\ndb:80:1|c\ndb:80:0|g\ndb:80:-2|g\nt:1::2:|d\nt,u=http://h:3|h\nt,p=h:80:4|ms\n",
    "t#a=1,b=2:1|ms\nt[b=2,a=[::1]:80].u[c=3],d=4:1:2|ms\nC#m:1|c\nq[3]:1|c\nt[a=1:1|c\n",
    "t:1|ms|#a:1,#b=2,dd.internal.entity_id:7\nn:1|c|0.1\ng:1|g|@0.5\nA::b:1|c[a=1]t:2|msd:8:1|g",
    "g:7.000000|g\ng:-5.000000|g\ng:-1|g\ng:0.000000|g\ng:-2.500000|g\ng:0|g|#a\ng:-1|g|#a\n",
]
STATSD_WORDS = ["|c", "|g", "|ms", "|h", "|d", "|s", "|@0.5", "|@0.25", "|0.1", "|#", ",#", "|T5",
                "|c:", "|e:", "|card:", "::", ":80", ":-", ":+", ":0|g", ".000000", "1e9", "nan",
                ",k=", ";k=", "#k=", "[k=v]", "[", "]", "dd.internal.", "metric_type", "_e{",
                "_sc|"]

# Each of these is read twice, so that its counters have gains.
HOST = [
    "cpu  900 1 2 5000 70 3 4 5 0 0\ncpu0 1 1\nintr 5 0\n", "3.25 1.00 0.50 2/345 6789\n",
    "processor\t: 0\ncpu MHz\t\t: 2000.500\n\n", "some avg10=0.38 total=18446744073709551615\n",
    "MemTotal: 80 kB\nMemAvailable: 60 kB\nSwapTotal: 4 kB\nSwapFree: 1 kB\noom_kill 3\n",
    "8 0 sda 6 9 1 3 4 9 2 7 3 15 9\n8 1 sda1 6 9 1 3 4 9 2 7 3 15 9\n",
    " face |bytes\n  eno1: 1 9 1 2 9 9 9 9 5 9 1 2 9\n lo:1 9 1 2 9 9 9 9 5 9 1 2 9\n",
    "Tcp: MaxConn RetransSegs InErrs\nTcp: -1 10 4\n",
    "22 1 8:2 / /a\\040b rw shared:1 - ext4 /dev/sda2 rw\n23 1 0:4 / /t rw - zfs tank rw\n",
]

SCRAPE = [
    '# HELP c C.\n# TYPE c counter\nc{a="1",b="\\"\\\\\\n",} 5\nc 2 1700000000500\r\nu -1e3',
    '# TYPE h histogram\nh_bucket{le="+Inf"} 4\nh_sum -2\nh_count 4\nh_sum 1 5\nh_count 5 5\n',
    '# TYPE s summary\ns{quantile="0.5"} NaN\ns_sum 0 1\ns_count 0 1\ns_sum 3 2\ns_count 1 2\n',
    '# TYPE "g.x" gauge\n{"g.x","k.1"="v",node="0",exported_node="1",e=""} +Inf\n',
    '# TYPE c counter\nc_total 3 # {t="a"} 1 17\nc_created 9\n# TYPE b info\nb_info 1\n# EOF\n',
    "a{" + ",".join(f'{"exported_" * i}node="v"' for i in range(64)) + "} 1\n",
    "a 1\nb " + "0" * 65600 + "\n",
]

INFLUX = [
    "cpu,host=a,core=0 idle=98.5,n=3i,u=4u,up=true 1799999990\ncpu,core=0,host=a idle=-1e3\r\n",
    "m v=1 1799999990000000000\nm v=2 1799999990000\nm v=3 1799990000\nm v=4 1900000000\n",
    'a\\ b\\,,k\\==x\\ y f\\,=1,s="x\\"\nm v=9\n\\\\",t="" 1799999900\n# note\n m v=F',
    'total n=5i 1799999980\ntotal n=9i 1799999990\ntotal n=2i\nm s="open\nm v=nan\nm,k= v=1\nm\n',
    "".join(f"m,k={i % 70} a={i},b={i}i 17999999{i % 90:02}\n" for i in range(300)),
    "m" + "".join(f",k{i}={'v' * 60}" for i in range(70)) + " v=1",
    'CREATE DATABASE "a;\\"b"; ',
]
GRAPHITE = [
    "h1.if-eth0.rx 0.000000 1799999990\r\nh1.if-eth0.tx nan 1799999990\r\n",
    "a;k=v;j=1 1 N\na;j=1;k=v 2 -1\n\na\t3\t1799999900.25\na 4 1799999990000\na;k 1\na 5",
    "".join(f"s{i % 70} {i} 17999999{i % 90:02}\n" for i in range(300)),
    "a" + "".join(f";k{i}={'v' * 60}" for i in range(70)) + " 1",
    "a 1 " + "1" * 65600 + "\na 1\n",
    "GET / HTTP/1.1\r\n\r\n",
]

DEFINE = 'define { series { name: "a" } series { id: 1 name: "b" tags { key: "k" value: "v" } } }'
NATIVE = [
    ["hello { version: 1 push: true }", DEFINE,
     "batch { number: 1 ids: [0, 1, 0] values: [1, nan, 1e100] }", "flush {}",
     "batch { number: 2 summaries { id: 1 count: 2 mean: 1 m2: 3 min: 0 max: 2 } }", "goodbye {}"],
    [DEFINE, f"batch {{ number: 1 runs {{ f64: {[*range(70)]} f32: {[*range(70)]} weight: 2 }} }}"],
    [DEFINE, f"batch {{ number: 1 runs {{ f64: {[*range(5000)]} }} }}", DEFINE],
    [DEFINE, f"batch {{ number: 1 tables {{ ids: [0, 1] f64: {[*range(80)]} f32: [1, 2] }} }}"],
    ['query { pattern: "a*" tags { key: "k" value: "*" } }', "status {}", 'forget { node: "n" }'],
]


def frame(request: str) -> bytes:
    packed = subprocess.run(["protoc", "--encode=welford.Request", "welford.proto"], cwd=PROTO,
                            input=request.encode(), stdout=subprocess.PIPE, check=True).stdout
    return struct.pack(">I", len(packed)) + packed


def write(folder: Path, seeds: list[bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (folder / f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    write(Path(sys.argv[1], "statsd"), [text.encode() for text in STATSD])
    Path(sys.argv[1], "statsd.dict").write_text("".join(f'"{word}"\n' for word in STATSD_WORDS))
    write(Path(sys.argv[1], "native"), [b"".join(map(frame, requests)) for requests in NATIVE])
    write(Path(sys.argv[1], "host"), [f"{text}\f{text}".encode() for text in HOST])
    write(Path(sys.argv[1], "otlp_json"), otlp_seeds.in_json())
    Path(sys.argv[1], "otlp_json.dict").write_text(otlp_seeds.words())
    write(Path(sys.argv[1], "otlp_protobuf"), otlp_seeds.in_protobuf())
    write(Path(sys.argv[1], "scrape"), [text.encode() for text in SCRAPE])
    write(Path(sys.argv[1], "influx"), [text.encode() for text in INFLUX])
    write(Path(sys.argv[1], "graphite"), [text.encode() for text in GRAPHITE])
