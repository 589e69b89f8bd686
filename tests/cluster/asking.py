"""Windows, groups and deletes, over the native protocol."""

from typing import Any, Iterator

from harness import Cluster, Node
from wire import Client


def read_pages(client: Client) -> Iterator[Any]:
    """The pages of the next answer."""
    while (page := client.expect("answer")).more:
        yield page
    yield page


def ask(node: Node, pattern: str = "", **query: Any) -> Any:
    """A fresh answer, with its pages joined. The keywords are fields of Query."""
    with Client(node, push=False) as client:
        client.send(query={"pattern": pattern.encode(), "fresh": True, **query})
        answer, *rest = read_pages(client)
    for page in rest:
        answer.series.extend(page.series)
    return answer


def _bits(series: Any) -> bytes:
    """Leaves out the rates, as without_rates does."""
    for each in series, *series.buckets:
        each.figures.rate = each.figures.count_rate = 0
    return bytes(series.SerializeToString())


def ask_all(cluster: Cluster, pattern: str = "", **query: Any) -> dict[str, float]:
    """The sum of each series, by its name and tag values. Every node must have the same bits."""
    first, *others = (list(map(_bits, ask(node, pattern, **query).series)) for node in cluster)
    assert all(other == first for other in others)
    return {b" ".join([s.name, *(tag.value for tag in s.tags)]).decode(): s.sum
            for s in ask(cluster[0], pattern, **query).series}


def without_rates(series: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """For series in JSON from different epochs. A rate is over a span, which grows with each."""
    return [{**one, "rate": None, "count_rate": None} for one in series]


def delete(node: Node, pattern: str, **tags: str) -> int:
    with Client(node, push=False) as client:
        client.send(remove={"pattern": pattern.encode(), "tags": [
            {"key": key.encode(), "value": value.encode()} for key, value in tags.items()]})
        return client.expect("done").count


def status(node: Node) -> Any:
    with Client(node, push=False) as client:
        return client.status()
