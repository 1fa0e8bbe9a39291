"""A Redis, or with TEST_REDIS_SERVER another program such as valkey-server, set up as the docs say."""

import itertools
import os
import socket

import hiredis

from tests.support.services import ROOT, Service, program


def redis_command(port):
    server = program(os.environ.get("TEST_REDIS_SERVER", "redis-server"))
    return [server, ROOT / "deploy/redis.conf", "--bind", "127.0.0.1", "--port", port]


class Redis(Service):
    def __init__(self, folder, *options):
        super().__init__(folder)
        self.options = options
        self._prefixes = itertools.count()

    def command(self):
        return [*redis_command(self.port), *self.options]

    def ready(self):
        return "LOADING" not in str(self.call("PING"))

    def url(self, login=""):
        """A new, empty store."""
        return f"redis://{login}127.0.0.1:{self.port}?prefix=t{next(self._prefixes)}"

    def call(self, *command):
        reader = hiredis.Reader(notEnoughData=...)
        with socket.create_connection(("127.0.0.1", self.port), timeout=30) as connection:
            connection.sendall(hiredis.pack_command(command))
            while (reply := reader.gets()) is ...:
                if not (data := connection.recv(1 << 20)):
                    raise ConnectionError
                reader.feed(data)
        return reply

    def info(self, name):
        return dict(line.partition(":")[::2] for line in self.call("INFO", "all").decode().splitlines())[name]
