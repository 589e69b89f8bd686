"""Times a block or a function."""

import functools
import inspect
import time
from typing import Any, Callable, TypeVar, cast

from ._errors import Error

Function = TypeVar("Function", bound=Callable[..., Any])


class Timer:
    """Pushes the seconds that a `with` block, or each call of a decorated function, takes."""

    def __init__(self, name: str, push: Callable[[float], None]) -> None:
        if not isinstance(name, str):
            raise TypeError('a timer needs a name, as in @timer("step.seconds")')
        self._name = name
        self._push = push
        self._start: float | None = None
        self.seconds = 0.0  # of the last block that ended

    def __enter__(self) -> "Timer":
        if self._start is not None:
            raise RuntimeError(f"{self._name}: the timer is running: make one for each block")
        self._start = time.perf_counter()
        return self

    def __exit__(self, raised: object, *_: object) -> None:
        assert self._start is not None
        self.seconds, self._start = time.perf_counter() - self._start, None
        try:
            self._push(self.seconds)
        except Error:
            if raised is None:  # otherwise the program's own exception matters more
                raise

    def __call__(self, function: Function) -> Function:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{self._name}: calling a generator runs none of it: time a block "
                            "inside it instead")

        def timed(*args: Any, **kwargs: Any) -> Any:
            with Timer(self._name, self._push):
                return function(*args, **kwargs)

        async def timed_async(*args: Any, **kwargs: Any) -> Any:
            with Timer(self._name, self._push):
                return await function(*args, **kwargs)

        wrapper = timed_async if inspect.iscoroutinefunction(function) else timed
        return cast(Function, functools.wraps(function)(wrapper))
