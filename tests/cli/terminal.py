"""`runwire` in a real pty, with an emulator that shows what a person would see."""

import asyncio
import os
import signal

import pexpect
import pyte

from tests.support.process import RUNWIRE, environment

CTRL_C, CTRL_D, CTRL_U = "\x03", "\x04", "\x15"


class Terminal:
    def __init__(self, *arguments, cwd, env, rows=24):
        env = {name: value for name, value in env.items() if name not in ("COLUMNS", "LINES", "NO_COLOR")}
        self.raw = b""
        self._child = pexpect.spawn(
            RUNWIRE[0],
            [*RUNWIRE[1:], *arguments],
            cwd=cwd,
            env=env | {"TERM": "xterm"},
            dimensions=(rows, 100),
            # A shell's background job ignores Ctrl-C, and so would all that the tests start from one.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self._child.delaybeforesend = None
        self._screen = pyte.HistoryScreen(100, rows, history=10_000)
        self._screen.write_process_input = self._child.send
        self._stream = pyte.ByteStream(self._screen)
        self._changed, self._ended = asyncio.Event(), False
        asyncio.get_running_loop().add_reader(self._child.child_fd, self._read)

    def _read(self):
        try:
            data = os.read(self._child.child_fd, 65536)
        except OSError:
            data = b""
        if not data:
            self._ended = True
            asyncio.get_running_loop().remove_reader(self._child.child_fd)
        self.raw += data
        self._stream.feed(data)
        self._changed.set()

    @property
    def text(self):
        """The scrollback and the screen."""
        above = ["".join(line[x].data for x in range(100)) for line in self._screen.history.top]
        return "\n".join(line.rstrip() for line in [*above, *self._screen.display]).rstrip()

    async def _until(self, check, what):
        try:
            async with asyncio.timeout(90):
                while not (check() or self._ended):
                    self._changed.clear()
                    await self._changed.wait()
        finally:
            assert check(), f"Waited for {what!r}, and saw:\n{self.text}"

    async def see(self, text):
        await self._until(lambda: text in self.text, text)

    async def prompt(self, label=">"):
        await self._until(lambda: self.text.rpartition("\n")[2].endswith(label), label)

    def press(self, keys):
        self._child.send(keys)

    async def type(self, line, at=">"):
        await self.prompt(at)
        before = self.text
        self.press(f"{line}\r")
        await self._until(lambda: self.text != before, line)

    async def status(self):
        await self._until(lambda: self._ended, "the end")
        return await asyncio.to_thread(self._child.wait)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        asyncio.get_running_loop().remove_reader(self._child.child_fd)
        self._child.close(force=True)


async def piped(*arguments, cwd, env, stdin=b""):
    """The exit status, standard output and standard error of `runwire` with no terminal."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    process = await asyncio.create_subprocess_exec(*RUNWIRE, *arguments, cwd=cwd, env=env, **pipes)
    output, errors = await process.communicate(stdin)
    return process.returncode, output.decode(), errors.decode()


def beside(harness, folder):
    """The `cwd` and `env` from which a command finds this harness."""
    return {"cwd": folder, "env": environment(RUNWIRE_URL=harness.url, RUNWIRE_API_KEY=harness.key)}
