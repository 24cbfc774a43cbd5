"""The entry point: exit 0 for an answer, 2 for bad input."""

import gc
import io
import os
import sys
from collections.abc import Callable, Sequence

from logged_bandits.base.errors import InputError
from logged_bandits.base.passwords import scrubbed
from logged_bandits.cli.parser import build_parser
from logged_bandits.cli.short_help import program_help

_OUT_OF_MEMORY = "Out of memory. Lower --sample-rows, or name fewer --features."


def main(arguments: Sequence[str] | None = None, *, own_process: bool = False) -> int:
    parser = build_parser()
    arguments = sys.argv[1:] if arguments is None else arguments

    def refused(cause: object) -> int:
        print(f"error: {scrubbed(str(cause), arguments)}", file=sys.stderr)
        return 2

    try:
        options = parser.parse_args(arguments)
    except InputError as error:
        return refused(error)
    if options.version:
        from logged_bandits import __version__

        print(__version__)
        return 0
    if options.command is None:
        print(program_help())
        return 0
    if own_process:
        from logged_bandits.cli.process import set_up_process  # Here, so that `--help` need not import it.

        set_up_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A label may be outside the terminal's character set.
    try:
        _load_commands()(options, arguments)
        print(end="", flush=True)
    except InputError as error:
        return refused(error)
    except BrokenPipeError:
        return 0  # The reader, such as `head`, has what it wanted. Results are saved before they are printed.
    except (OSError, MemoryError) as error:
        return refused(_OUT_OF_MEMORY if isinstance(error, MemoryError) else str(error) or repr(error))
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    return 0


def _load_commands() -> Callable[..., None]:
    gc.disable()  # Imports make many objects and no garbage, so collecting would only slow the start.
    try:
        from logged_bandits.cli.commands import run
    finally:
        gc.enable()
    return run


def console() -> int:
    """`main`, in a process of its own."""
    status = main(own_process=True)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # Or Python would try again as it exits, and print the failure.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    gc.freeze()  # The process is about to end, so one last collection would free nothing of use.
    return status
