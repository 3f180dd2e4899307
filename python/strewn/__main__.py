"""The `strewn` command, as the wheel installs it. It is the same code as the standalone binary."""

import signal
import sys

from strewn import _native


def main() -> int:
    """Run the command on this process's arguments, and return its exit status."""
    # Python would hold an interrupt back until the command had finished.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run_command(["strewn", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
