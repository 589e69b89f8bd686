"""Reads a program's --help into its usage, paragraphs and options."""

import os
import re
import subprocess
from dataclasses import dataclass, field

OPTION = re.compile(r" +(?:(?P<short>-\w)(?: [A-Z]\S*)?, )?(?P<long>--[\w-]+)"
                    r"(?: \[?(?P<argument>[A-Z{][^\s\]]*)\]?)?(?: +(?P<text>.*))?")
COMMAND = re.compile(r"  (\w+) +(.*)")


@dataclass
class Option:
    short: str
    long: str
    argument: str
    text: str


@dataclass
class Block:
    """What stands between two blank lines."""
    heading: str = ""
    lines: list[str] = field(default_factory=list)
    options: list[Option] = field(default_factory=list)


@dataclass
class Help:
    usage: list[str]
    blocks: list[Block]

    @property
    def options(self) -> list[Option]:
        return [option for block in self.blocks for option in block.options]

    @property
    def commands(self) -> dict[str, str]:
        return dict(COMMAND.findall("\n".join(
            line for block in self.blocks if block.heading == "Commands" for line in block.lines)))


def _block(lines: list[str]) -> Block:
    block = Block()
    if lines[0].endswith(":") and len(lines) > 1 and lines[1].startswith(" "):
        block.heading = lines.pop(0)[:-1]
    for line in lines:
        if match := OPTION.fullmatch(line):
            block.options.append(Option(**match.groupdict(default="")))
        elif block.options and line.startswith(" "):
            block.options[-1].text = f"{block.options[-1].text} {line.strip()}".strip()
        else:
            block.lines.append(line)
    return block


def read(*command: str) -> Help:
    text = subprocess.run([*command, "--help"], check=True, stdout=subprocess.PIPE, text=True,
                          env={**os.environ, "COLUMNS": "1000"}).stdout
    usage, rest = re.split(r"\n(?! )", text, maxsplit=1)
    return Help([line[len("Usage: "):] for line in usage.splitlines()],
                [_block(part.splitlines()) for part in rest.strip().split("\n\n")])
