"""Writes the man pages, the bash completion and the sample config from the programs' --help.

Usage: generate.py FOLDER VERSION WELFORD WELFORDD WELFORD-LAUNCH
The templates beside this file have the rest.
"""

import re
import sys
from pathlib import Path

import helptext
from helptext import Block, Help, Option

# What the sample config sets, and what it suggests where there is no default.
SETTINGS = {"state-dir": "/var/lib/welford/state", "sample-host": "10s"}
SUGGESTIONS = {"hostfile": "/etc/welford/hosts"}


def roff(text: str) -> str:
    for plain, escaped in ("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq"), ("~", r"\(ti"):
        text = text.replace(plain, escaped)
    return r"\&" * text.startswith(".") + text


def man_option(option: Option) -> list[str]:
    names = ", ".join(rf"\fB{roff(name)}\fR" for name in (option.short, option.long) if name)
    return [".TP", names + rf" \fI{roff(option.argument)}\fR" * bool(option.argument),
            roff(option.text)]


def man_verbatim(lines: list[str]) -> list[str]:
    return [".PP", ".EX", *map(roff, lines), ".EE"]


def man_block(block: Block) -> list[str]:
    out = []
    if block.heading:
        out += [".PP", rf"\fB{roff(block.heading[0].upper() + block.heading[1:])}:\fR"]
    for option in block.options:
        out += man_option(option)
    if any(line.startswith(" ") for line in block.lines):
        out += man_verbatim(block.lines)
    elif block.lines:
        out += [".PP", *map(roff, block.lines)]
    return out


def man_fields(program: Help, commands: dict[str, Help]) -> dict[str, list[str]]:
    """A command's section leaves out what the program's own help has said."""
    sections = []
    for name, command in commands.items():
        sections += [f".SS {name}", *man_verbatim(command.usage)[1:]]
        for block in command.blocks:
            if block not in program.blocks:
                own = [option for option in block.options if option not in program.options]
                if own or block.lines:
                    sections += man_block(Block(block.heading, block.lines, own))
    description = [line for block in program.blocks for line in man_block(block)]
    return {"SYNOPSIS": man_verbatim(program.usage)[1:], "DESCRIPTION": description[1:],
            "COMMANDS": sections}


def completion_case(command: str, text: Help) -> str:
    words = [name + f"={option.argument}" * bool(option.argument)
             for option in text.options for name in (option.short, option.long) if name]
    return f"    '{command}') echo '{' '.join([*text.commands, *words])}' ;;"


def config_entry(option: Option) -> list[str]:
    key = option.long[2:]
    text, _, default = option.text.removesuffix("]").partition(" [")
    value = SUGGESTIONS.get(key) or default or option.argument or "off"
    setting = f"{key} = {SETTINGS[key]}" if key in SETTINGS else f"#{key} = {value}"
    return ["", f"# {text}", setting]


def config_lines(daemon: Help) -> list[str]:
    out = []
    for block in daemon.blocks:
        if block.options and block.heading not in ("Only on the command line",
                                                   "Given by welford-launch"):
            out += ["", f"### {block.heading}"]
            out += [line for option in block.options for line in config_entry(option)]
    return out


def main(folder: str, version: str, cli_path: str, daemon_path: str, launcher_path: str) -> None:
    def write(name: str, **fields: list[str]) -> None:
        fields["VERSION"] = [version]
        template = Path(__file__).with_name(f"{name}.in").read_text()
        Path(folder, name).write_text(
            re.sub(r"@([A-Z]+)@", lambda match: "\n".join(fields[match[1]]), template))

    cli, daemon = helptext.read(cli_path), helptext.read(daemon_path)
    launcher = helptext.read(sys.executable, "-B", launcher_path)
    commands = {name: helptext.read(cli_path, name) for name in cli.commands}
    Path(folder).mkdir(exist_ok=True)
    write("welford.1", **man_fields(cli, commands))
    write("welfordd.8", **man_fields(daemon, {}))
    write("welford-launch.8", **man_fields(launcher, {}))
    write("welford.conf", SETTINGS=config_lines(daemon))
    everything = {"welfordd": daemon, "welford-launch": launcher, "welford": cli,
                  **{f"welford {name}": text for name, text in commands.items()}}
    write("welford.bash", CASES=[completion_case(*item) for item in everything.items()])


if __name__ == "__main__":
    main(*sys.argv[1:])
