"""Run a Python program with its requests for CUDA served on the CPU."""

import argparse
import os
import subprocess
import sys

from strewn.cpu import _export


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m strewn.cpu",
        "%(prog)s [--available] [--gpus N] (SCRIPT | -m MODULE | -c CODE) [ARGS...]",
        __doc__,
        allow_abbrev=False,
    )
    parser.add_argument(
        "--available", action="store_true", help="tell the program that CUDA is available"
    )
    parser.add_argument("--gpus", type=int, default=1, metavar="N", help="its count of devices")
    # All from the script on is the program's own, whatever it looks like.
    words = sys.argv[1:]
    own = 0
    while own < len(words) and (words[own].startswith("--") or words[own] == "-h"):
        own += 2 if words[own] == "--gpus" else 1
    options = parser.parse_args(words[:own])
    if not words[own:]:
        parser.error("give a script, or -m and a module")
    if sys.flags.ignore_environment or sys.flags.no_site:
        parser.error("it needs PYTHONPATH and the site module, so run Python without -E, -I or -S")
    try:
        _export(options.available, options.gpus)
    except ValueError as error:
        parser.error(str(error))

    # A new interpreter gives the program the arguments, signals and exit status of a plain run.
    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    unbuffered = ["-u"] * bool(getattr(sys.stdout, "write_through", False))
    command = [sys.executable, *flags, *unbuffered, *words[own:]]
    if os.name == "nt":  # There, `execv` returns to the shell at once.
        sys.exit(subprocess.call(command))
    os.execv(sys.executable, command)


if __name__ == "__main__":
    main()
