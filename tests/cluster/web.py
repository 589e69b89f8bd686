"""Asks a node over HTTP, and holds each JSON answer against the OpenAPI file."""

import http.client
import json
import socket
from dataclasses import dataclass
from typing import Any, Mapping
from urllib.parse import urlencode

import jsonschema

from harness import ROOT, TIMEOUT_SECONDS, Node


def _close(schema: dict[str, Any]) -> dict[str, Any]:
    """Clients must allow for new members, but the file must describe all of today's."""
    return {**schema, "additionalProperties": False} if "properties" in schema else schema


OPENAPI = json.loads((ROOT / "daemon/http/openapi.json").read_text(), object_hook=_close)


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)

    @property
    def error(self) -> tuple[int, str]:
        return self.status, self.json["error"]["reason"]

    @property
    def message(self) -> str:
        return str(self.json["error"]["message"])


def _validate(method: str, path: str, response: Response) -> None:
    described = OPENAPI["paths"].get(path, {}).get(method.lower(), {}).get("responses", {})
    if method == "HEAD" or (response.status == 200 and not described):
        return
    expected = described.get(str(response.status), OPENAPI["components"]["responses"]["Failure"])
    kind = response.headers.get_content_type()
    schema = {**expected["content"][kind]["schema"], "components": OPENAPI["components"]}
    jsonschema.Draft202012Validator(schema).validate(
        response.json if kind == "application/json" else response.body.decode())


def request(node: Node, method: str, target: str, body: Any = None,
            headers: Mapping[str, str] | None = None, validate: bool = True) -> Response:
    connection = http.client.HTTPConnection(node.host, node.http_port, timeout=TIMEOUT_SECONDS)
    try:
        connection.request(method, target, body, headers or {})
        reply = connection.getresponse()
        response = Response(reply.status, reply.headers, reply.read())
    finally:
        connection.close()
    if validate:
        _validate(method, target.partition("?")[0], response)
    return response


def get(node: Node, target: str, **parameters: object) -> Response:
    return request(node, "GET", target + f"?{urlencode(parameters, True)}" * bool(parameters))


def push(node: Node, lines: str | bytes, **headers: str) -> Response:
    return request(node, "POST", "/v1/push", lines.encode() if isinstance(lines, str) else lines,
                   headers)


def push_once(node: Node, key: str, lines: str | bytes, **headers: str) -> Response:
    return push(node, lines, **{"Idempotency-Key": key}, **headers)


def send(node: Node, data: bytes) -> socket.socket:
    """A connection that has sent `data`, and takes in little until it is read."""
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    connection.settimeout(TIMEOUT_SECONDS)
    connection.connect((node.host, node.http_port))
    connection.sendall(data)
    return connection


def receive(connection: socket.socket) -> Response:
    with connection, http.client.HTTPResponse(connection) as reply:
        reply.begin()
        return Response(reply.status, reply.headers, reply.read())
