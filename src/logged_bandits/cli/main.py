"""The entry point: exit 0 for an answer, 2 for bad input."""

import io
import sys
from collections.abc import Sequence

from logged_bandits.cli.parser import build_parser
from logged_bandits.core.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    parser = build_parser()
    options = parser.parse_args(arguments)
    if options.version:
        from logged_bandits import __version__

        print(__version__)
        return 0
    if options.command is None:
        parser.print_help()
        return 0
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A label may be outside the terminal's character set.
    try:
        from logged_bandits.cli.commands import run

        run(options, sys.argv[1:] if arguments is None else arguments)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    return 0
