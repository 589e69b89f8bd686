"""The module's shortcuts, which use one client for the whole process."""

import functools
from typing import Any, Callable, Concatenate, ParamSpec, TypeVar

from ._client import Client, TagMap
from ._timer import Timer

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

# A dict, whose setdefault settles a race between threads with no lock for a fork to inherit.
_clients: dict[str, Client] = {}


def default_client() -> Client:
    """The client that the module's functions use. Unless one was set, it has the defaults."""
    return _clients.get("default") or _clients.setdefault("default", Client())


def set_default_client(client: Client) -> None:
    """The client that it replaces still sends what it holds."""
    _clients["default"] = client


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
compare = _shortcut(Client.compare)
delete = _shortcut(Client.delete)
counters = _shortcut(Client.counters)


def timer(name: str, tags: TagMap | None = None) -> Timer:
    """A context manager and decorator that pushes the seconds taken."""
    return Timer(name, lambda seconds: push(name, seconds, tags))
