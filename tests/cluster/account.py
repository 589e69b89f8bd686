"""An account of single samples, kept apart from the product.

Each sample is one bit: a series gets the values 1, 2, 4 and so on, once each. Its sum then says
which of them were counted, and its count exceeds the bits of the sum if any was counted twice.
"""

import threading
from collections import Counter
from typing import Collection, Mapping, NamedTuple

BITS = 32


class Key(NamedTuple):
    """The series of BITS samples in a row."""
    chapter: int
    sender: str
    block: int

    def __str__(self) -> str:
        return f"load.{self.chapter}.{self.sender}.{self.block}"


Masks = dict[Key, int]
Totals = Mapping[str, tuple[float, float]]  # the count and the sum, by the name of a series


class Account:
    """A chapter is the time from one audit to the next. Any thread may call `issue`."""

    def __init__(self) -> None:
        self.chapter = 0
        self.counted = 0  # samples in the chapters that are closed
        self._lock = threading.Lock()
        self._issued: Counter[str] = Counter()  # in this chapter, by sender
        self._sent: Masks = {}
        self._excused: Masks = {}

    def issue(self, sender: str) -> tuple[str, int]:
        """The name and the value of the sender's next sample."""
        with self._lock:
            block, bit = divmod(self._issued[sender], BITS)
            self._issued[sender] += 1
            key = Key(self.chapter, sender, block)
            self._sent[key] = self._sent.get(key, 0) | 1 << bit
        return str(key), 1 << bit

    def sent(self, senders: Collection[str]) -> Masks:
        with self._lock:
            return {key: mask for key, mask in self._sent.items() if key.sender in senders}

    def excuse(self, senders: Collection[str]) -> None:
        """Allows the loss of what these have sent in this chapter so far."""
        self._excused |= {key: mask for key, mask in self.sent(senders).items()
                          if key.chapter == self.chapter}

    def missing(self, sent: Masks, totals: Totals) -> dict[str, str]:
        """The samples of `sent` that must be in `totals` and are not, as bits by series."""
        lacking = {key: mask & ~self._excused.get(key, 0) & ~self._counted(key, totals)
                   for key, mask in sent.items()}
        return {str(key): f"{mask:b}" for key, mask in lacking.items() if mask}

    def _counted(self, key: Key, totals: Totals) -> int:
        count, total = totals.get(str(key), (0, 0))
        mask = int(total)
        assert (count, total) == (mask.bit_count(), mask), f"{key} has a sample twice"
        assert not mask & ~self._sent[key], f"{key} has a sample that it should not: {mask:b}"
        return mask

    def begin_chapter(self) -> Masks:
        """Returns all that was sent before it."""
        with self._lock:
            self.chapter += 1
            self._issued.clear()
            return dict(self._sent)

    def close(self, sent: Masks, totals: Totals) -> Counter[str]:
        """Returns how many excused samples each sender has lost. From now on, those must stay
        lost, and the others counted."""
        lost: Counter[str] = Counter()
        for key, mask in sent.items():
            counted = self._counted(key, totals)
            lost[key.sender] += (mask ^ counted).bit_count()
            self.counted += counted.bit_count() * (key.chapter == self.chapter - 1)
            with self._lock:
                self._sent[key] = counted
        self._excused.clear()
        return +lost

    def drop(self, chapter: int) -> str:
        """Forgets a closed chapter, and returns the pattern of its series."""
        with self._lock:
            self._sent = {key: mask for key, mask in self._sent.items() if key.chapter != chapter}
        return f"load.{chapter}.*"
