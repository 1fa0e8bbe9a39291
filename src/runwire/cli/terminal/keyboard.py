"""The keyboard, at the times when no prompt is reading it."""

import asyncio
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

if sys.platform != "win32":
    import termios


@contextmanager
def no_echo() -> Iterator[None]:
    """An echoed key would move the cursor from under a redraw. The next prompt still gets what was typed."""
    if sys.platform == "win32" or not sys.stdin.isatty():
        yield
        return
    before = termios.tcgetattr(sys.stdin)
    termios.tcsetattr(sys.stdin, termios.TCSANOW, [*before[:3], before[3] & ~termios.ECHO, *before[4:]])
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, before)


def forget_typed() -> None:
    if sys.platform != "win32":
        termios.tcflush(sys.stdin, termios.TCIFLUSH)


@contextmanager
def on_ctrl_c(callback: Callable[[], object]) -> Iterator[None]:
    loop = asyncio.get_running_loop()
    before = signal.signal(signal.SIGINT, lambda *_: loop.call_soon_threadsafe(callback))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
