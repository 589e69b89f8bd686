"""The Python package, imported into the tests' own process."""

import dataclasses
import sys

import pytest

import package

if package.sanitizer():
    pytest.skip("Python cannot load a library built with ASan", allow_module_level=True)
sys.path.insert(0, str(package.PATH))
import welford  # noqa: E402

NOWHERE = "127.0.0.1:1"


@pytest.fixture(name="client")
def client_fixture(cluster):
    with welford.Client(cluster[1].address) as client:
        yield client


def ask(client: welford.Client, name: str) -> list[dict]:
    return [dataclasses.asdict(series) for series in client.query(name, fresh=True)]
