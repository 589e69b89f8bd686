"""Many series with 40-byte keys, pushed cheaply from frames that are encoded once."""

import random
from functools import cache
from typing import Any, Sequence

from harness import Node
from wire import Client, frame, pb

NAME = "gpu.power.watts"
CHUNK = 20_000


def tags_of(number: int) -> dict[str, str]:
    return {"gpu": f"{number % 1000:03}", "host": f"node-{number // 1000:06}"}


def wire_tags(number: int) -> list[dict[str, bytes]]:
    return [{"key": k.encode(), "value": v.encode()} for k, v in tags_of(number).items()]


@cache
def _defines(numbers: range) -> bytes:
    def series(place: int) -> dict[str, Any]:
        return {"id": place, "name": NAME.encode(), "tags": wire_tags(numbers[place])}

    places = range(len(numbers))
    return b"".join(frame(define={"series": map(series, places[at:at + CHUNK])})
                    for at in places[::CHUNK])


@cache
def _columns(count: int, seed: int) -> Sequence[bytes]:
    """Batches without their numbers. The values use all their bits, so none is stored short."""
    draw = random.Random(seed).uniform
    chunks = [range(count)[at:at + CHUNK] for at in range(0, count, CHUNK)]
    return [pb.Batch(ids=ids, values=[draw(0, 700) for _ in ids]).SerializeToString()
            for ids in chunks]


class Pusher(Client):
    """A connection that has defined the series with these numbers. Its values repeat after
    `draws` pushes."""

    def __init__(self, node: Node, numbers: range, draws: int = 1) -> None:
        super().__init__(node)
        self.count = len(numbers)
        self.draws = draws
        self.pushes = 0
        self.socket.sendall(_defines(numbers))

    def push_all(self) -> None:
        """One sample to each series, acknowledged."""
        for columns in _columns(self.count, self.pushes % self.draws):
            self.last_batch += 1
            batch = pb.Batch(number=self.last_batch).SerializeToString() + columns
            size = bytes([len(batch) & 127 | 128, len(batch) >> 7 & 127 | 128, len(batch) >> 14])
            self.socket.sendall((len(batch) + 4).to_bytes(4, "big") + b"\x1a" + size + batch)
        self.flush()
        assert not self.refused
        self.pushes += 1

    def count_of(self, number: int, fresh: bool = False) -> float:
        return sum(found["count"] for found in self.query(NAME, tags_of(number), fresh=fresh))

    def total_count(self) -> float:
        """Of every series in the cluster, once all that is acknowledged is in."""
        self.send(query={"merge": True, "fresh": True})
        total, more = 0, True
        while more:
            page = self.expect("answer")
            total, more = total + sum(group.count for group in page.series), page.more
        return total
