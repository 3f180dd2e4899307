"""Progress on standard error: one changing line on a terminal, and few lines in a log."""

import math
import sys
import time

_TERMINAL_SECONDS, _LOG_SECONDS = 0.2, 30.0


class Progress:
    """Shows how far a run is, unless it is `quiet`."""

    def __init__(self, quiet: bool) -> None:
        self._quiet, self._is_terminal = quiet, sys.stderr.isatty()
        self._shown, self._width = -math.inf, 0

    def reading(self, done: int, files: int) -> None:
        """Only a terminal shows this, so that in a log an error stays the only line."""
        if self._is_terminal:
            self.update(f"reading file {done + 1} of {files}")

    def update(self, text: str) -> None:
        """Show a line that the next replaces."""
        wait = _TERMINAL_SECONDS if self._is_terminal else _LOG_SECONDS
        if time.monotonic() - self._shown >= wait:
            self._write(text, stays=not self._is_terminal)

    def say(self, text: str) -> None:
        """Show a line that stays."""
        self._write(text, stays=True)

    def clear(self) -> None:
        """Take away a line that does not stay."""
        if self._width:
            self._write("", stays=False)

    def _write(self, text: str, stays: bool) -> None:
        if not self._quiet:
            print(text.ljust(self._width), end="\n" if stays else "\r", file=sys.stderr, flush=True)
            self._shown, self._width = time.monotonic(), 0 if stays else len(text)


def clock(seconds: float) -> str:
    """Minutes and seconds."""
    return "{}:{:02}".format(*divmod(round(seconds), 60))
