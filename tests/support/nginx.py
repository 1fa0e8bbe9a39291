"""nginx with `deploy/nginx.conf`, changed only in its addresses and where it keeps its files."""

import getpass
import signal

from tests.support.services import ROOT, Service, program


class Nginx(Service):
    # SIGKILL would leave its workers behind.
    stop_signal = signal.SIGTERM

    def __init__(self, folder, ports):
        super().__init__(folder)
        self.url = f"http://127.0.0.1:{self.port}"
        scratch = "".join(f"{k}_temp_path {k};" for k in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        changes = {f"node{n}:8000": f"127.0.0.1:{port}" for n, port in enumerate(ports, 1)} | {
            "listen 8080": f"listen 127.0.0.1:{self.port}",
            "http {": f"http {{ {scratch}",
            "/dev/stdout": "access.log",
        }
        text = (ROOT / "deploy/nginx.conf").read_text()
        for old, new in changes.items():
            assert old in text
            text = text.replace(old, new)
        (folder / "nginx.conf").write_text(text)

    def command(self):
        own = f"daemon off; pid nginx.pid; user {getpass.getuser()};"
        return [program("nginx"), "-p", self.folder, "-c", "nginx.conf", "-e", "stderr", "-g", own]

    def served(self):
        """The path of each finished request, and the port of the node that had it."""
        lines = [line.split() for line in (self.folder / "access.log").read_text().splitlines()]
        return [(words[3], int(words[-1].rpartition(":")[2])) for words in lines if words[-1] != "-"]
