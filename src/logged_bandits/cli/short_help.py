"""`--help`, which fits a screen of 80 by 24. `--help-all` is argparse's own listing."""

import textwrap

from logged_bandits.cli.menu import COMMANDS
from logged_bandits.options.declared import OPTIONS

PROGRAM = "logged-bandits"
PURPOSE = "Learn a better policy from a log of past decisions, with honest evidence."

_WIDTH = 80


def program_help() -> str:
    commands = _listing({name: command.purpose for name, command in COMMANDS.items()})
    examples = f"Start with:\n  {PROGRAM} demo --out .\n{_example('learn')}"
    more = f"`{PROGRAM} COMMAND --help` has a command's main options.\n`{PROGRAM} --help-all` has every option."
    return "\n\n".join([f"usage: {PROGRAM} COMMAND [options]", PURPOSE, commands, examples, more])


def command_help(name: str, arguments: dict[str, str]) -> str:
    """`arguments` has the help of the positional ones, by their names."""
    command = COMMANDS[name]
    entries = dict(arguments)
    for option in (OPTIONS[f"--{flag}"] for flag in command.first_flags.split()):
        entries[f"{option.flag} {option.metavar}".strip()] = option.help_for(name)
    usage = f"usage: {PROGRAM} {name} {' '.join(arguments)} [options]\n{sentence(command.purpose)}"
    more = f"`{PROGRAM} {name} --help-all` has every option."
    if "sequences of decisions" in command.groups:
        more += "\nIt covers survival, doses, catalogues, sequences and instruments."
    return "\n\n".join([usage, _listing(entries), f"Example:\n{_example(name)}", more])


def sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."


def _example(name: str) -> str:
    line = f"  {PROGRAM} {name} {COMMANDS[name].example}"
    start, _, last_option = line.rpartition(" --")
    return line if len(line) <= _WIDTH else f"{start} \\\n    --{last_option}"


def _listing(entries: dict[str, str]) -> str:
    indent = max(map(len, entries)) + 4
    return "\n".join(
        textwrap.fill(text, _WIDTH, initial_indent=f"  {name}".ljust(indent), subsequent_indent=" " * indent)
        for name, text in entries.items()
    )
