"""The child process: gets the weights, serves them on loopback, and exits when its stdin closes.

It reports on stdout, one JSON object a line. Download progress goes to stderr.
"""

import json
import os
import re
import secrets
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any, NoReturn, TextIO

from runwire.extras import needs_extra
from runwire.protocol.errors import SetupError
from runwire.protocol.text import clip, scrub


def main(source: str, context: int, parallel: int, threads: int) -> None:
    # Native code prints to stdout, so reports go through a private copy of it.
    reports = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    # Started first, so that not even a download outlives a parent that was killed.
    watcher = threading.Thread(target=_exit_with_parent, daemon=True)
    watcher.start()
    try:
        with needs_extra("local", "it"):
            import xllamacpp  # noqa: F401

            from runwire.models.local.weights import find_weights
        source, path = find_weights(source, lambda notice: _report(reports, notice=notice))
        key = secrets.token_urlsafe(32)
        server = _serve(path, key, context, parallel, threads)
    except Exception as error:
        cause = str(error) if isinstance(error, SetupError) else f"{type(error).__name__}: {error}"
        _report(reports, error=clip(scrub(cause), 400))
    else:
        _report(reports, source=source, address=server.listening_address, key=key)
    watcher.join()


def _report(reports: TextIO, **fields: str) -> None:
    print(json.dumps(fields), file=reports, flush=True)


def _exit_with_parent() -> NoReturn:
    os.read(sys.stdin.fileno(), 1)
    # There is nothing to save, and llama.cpp's own shutdown waits for the replies in progress.
    os._exit(0)


def _serve(path: Path, key: str, context: int, parallel: int, threads: int) -> Any:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [key]
    params.ui = False
    params.endpoint_slots = False
    params.n_parallel = parallel
    params.n_ctx = context * parallel
    params.cache_ram_mib = 512
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    params.verbosity = 1  # errors only

    with tempfile.TemporaryFile() as log, Path(os.devnull).open("wb") as nowhere:
        _send_output_to(log.fileno())
        try:
            return xllamacpp.Server(params)
        except RuntimeError:
            log.seek(0)
            first = re.search(r"\bE (.+)", log.read().decode(errors="replace"))
            raise SetupError(
                f"llama.cpp cannot load it ({first[1] if first else 'no reason given'})."
            ) from None
        finally:
            _send_output_to(nowhere.fileno())


def _send_output_to(descriptor: int) -> None:
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
