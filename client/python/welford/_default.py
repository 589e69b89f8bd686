"""The module's shortcuts, which use one client for the whole process."""

import functools
import multiprocessing
from typing import Any, Callable, Concatenate, ParamSpec, TypeVar

from ._client import Client, TagMap
from ._timer import Timer

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

# A dict, whose setdefault settles a race between threads with no lock for a fork to inherit.
_clients: dict[str, Client] = {}
_choices = 0  # calls of set_default_client


def default_client() -> Client:
    """The client that the module's functions use. Unless one was set, it has the defaults."""
    return _clients.get("default") or _clients.setdefault("default", Client())


def set_default_client(client: Client) -> None:
    """Makes `client` the one that the module's functions use. Worker processes that are created
    from now on inherit its settings. The client that it replaces still sends what it holds."""
    global _choices
    _clients["default"] = client
    _choices += 1
    # Each new Process copies this dict, and takes it along under every start method. An environment
    # variable would not do: a fork server keeps the environment that it started with.
    getattr(multiprocessing.current_process(), "_config")["welford"] = _Inheritance()


class _Inheritance:
    """Unpickled in a worker that was not forked from its parent, it sets the default there."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _inherit, (Client.__getstate__(_clients["default"]), _choices)


def _inherit(state: Any, choices: int) -> _Inheritance:
    """The worker has already imported the main module, and so repeated any choice made at its top.
    Its own client then stands, unless the parent went on to choose another."""
    global _choices
    if choices > _choices:
        client = Client.__new__(Client)  # not its own class, which a worker may be unable to import
        client.__setstate__(state)
        _clients["default"], _choices = client, choices
    return _Inheritance()


def _shortcut(method: Callable[Concatenate[Client, Parameters], Result]
              ) -> Callable[Parameters, Result]:
    def call(*args: Any, **kwargs: Any) -> Result:
        return method(default_client(), *args, **kwargs)

    functools.update_wrapper(call, functools.partial(method, None), ())
    call.__name__ = call.__qualname__ = method.__name__
    call.__doc__ = method.__doc__
    return call


push = _shortcut(Client.push)
push_summary = _shortcut(Client.push_summary)
flush = _shortcut(Client.flush)
query = _shortcut(Client.query)
watch = _shortcut(Client.watch)
compare = _shortcut(Client.compare)
delete = _shortcut(Client.delete)
counters = _shortcut(Client.counters)


def timer(name: str, tags: TagMap | None = None) -> Timer:
    """A context manager and decorator that pushes the seconds taken."""
    return Timer(name, lambda seconds: push(name, seconds, tags))
