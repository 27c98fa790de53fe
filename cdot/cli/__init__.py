"""The `cdot` command.

A command is a module with `add_arguments(parser)` and `run(args)`; its docstring is its help.
Each imports its libraries inside `run`, so that `cdot --help` answers at once.
"""

import argparse
import atexit
import gc
import importlib
import sys
from collections.abc import Sequence

import cdot

from . import adapt, backtest, bench, demo

COMMANDS = {"adapt": adapt, "backtest": backtest, "demo": demo, "bench": bench}

USER_ERRORS = (ValueError, OSError, ImportError, MemoryError)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    parser = _build_parser()
    args = parser.parse_args(argv)
    if args.command is None:
        parser.print_help()
        return 0
    try:
        if argv is None:  # the process is ours
            _load_libraries()
        return COMMANDS[args.command].run(args) or 0
    except USER_ERRORS as error:
        if args.traceback:
            raise
        print(f"cdot {args.command}: error: {str(error) or type(error).__name__}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(f"cdot {args.command}: interrupted", file=sys.stderr)
        return 130


def _load_libraries() -> None:
    """Import what every command needs, and keep the garbage collector from scanning it.

    Those scans, during the imports and again at exit, take a fifth of a small run's time.
    """
    gc.disable()
    try:
        importlib.import_module("cdot.tracking")
    finally:
        gc.freeze()
        gc.enable()
    atexit.register(gc.freeze)


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="cdot", description=cdot.__doc__)
    parser.add_argument("--version", action="version", version=f"cdot {cdot.__version__}")
    parser.add_argument("--traceback", action="store_true", help="show where an error arose")
    commands = parser.add_subparsers(dest="command", title="commands", metavar="COMMAND")
    for name, module in COMMANDS.items():
        summary = (module.__doc__ or "").partition("\n")[0]
        module.add_arguments(commands.add_parser(name, help=summary, description=module.__doc__))
    return parser
