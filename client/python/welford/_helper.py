"""A background thread that runs only while it is wanted. It stops before each fork and starts again
after it, because Python warns of a fork in a process with several threads."""

import os
import threading
import time
from typing import Callable

PAUSE_SECONDS = 1.0  # the longest that a fork waits for a thread to end


class Helper:
    """Repeats `step` while `wanted`. A step returns soon after its event is set and `wake` is
    called. A helper lasts as long as its process."""

    def __init__(self, wanted: Callable[[], bool], step: Callable[[threading.Event], None],
                 wake: Callable[[], None] = lambda: None) -> None:
        self._wanted, self._step, self._wake = wanted, step, wake
        self._reset()
        os.register_at_fork(before=self._pause, after_in_parent=self.start,
                            after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.RLock()  # a signal handler or a finalizer may push
        self._thread: threading.Thread | None = None
        self._stop = threading.Event()
        self._stop.set()

    def start(self) -> bool:
        """Starts the thread if it is wanted. Returns False if Python is shutting down, or is out of
        threads."""
        with self._lock:
            if self._stop.is_set() and self._wanted():
                stop = self._stop = threading.Event()
                thread = threading.Thread(target=self._run, args=(stop,), name="welford",
                                          daemon=True)
                try:
                    thread.start()
                except RuntimeError:
                    stop.set()
                    return False
                self._thread = thread
            return True

    def _run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self._step(stop)
            with self._lock:
                if not self._wanted():
                    stop.set()

    def _pause(self) -> None:
        with self._lock:
            self._stop.set()
            thread, self._thread = self._thread, None
        if thread is None or thread is threading.current_thread():
            return
        deadline = time.monotonic() + PAUSE_SECONDS
        self._wake()
        thread.join(PAUSE_SECONDS)
        # Python counts the kernel's threads, and the kernel's thread briefly outlasts the join.
        while os.path.exists(f"/proc/self/task/{thread.native_id}") and time.monotonic() < deadline:
            time.sleep(0.0001)
