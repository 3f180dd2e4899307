"""The `strewn` command, as the wheel installs it: the standalone binary's code, with training and
clusters added."""

import contextlib
import functools
import signal
import sys

from strewn import _native
from strewn.survey.command import train


def main() -> int:
    """Run the command on this process's arguments, and return its exit status."""
    # Python would hold an interrupt back until the command had finished.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    with contextlib.ExitStack() as stack:

        @functools.cache
        def cluster() -> object:
            # Importing it would double the time in which every command starts.
            from strewn.survey.cluster import Cluster

            return stack.enter_context(contextlib.closing(Cluster()))

        return _native.run_command(["strewn", *sys.argv[1:]], cluster, train)


if __name__ == "__main__":
    sys.exit(main())
