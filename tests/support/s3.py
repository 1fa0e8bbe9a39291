"""MinIO, as a real S3-compatible server that checks signatures. It is told to call nobody."""

import http.client
from contextlib import closing

from tests.support.services import Service, program

_USER, _PASSWORD = "runwire-tests", "a-secret-for-the-test-bucket"


class S3(Service):
    def __init__(self, folder):
        super().__init__(folder)
        self.bucket = folder / "data" / "blobs"
        self.bucket.mkdir(parents=True)
        self.env = {
            "HOME": str(folder),
            "MINIO_ROOT_USER": _USER,
            "MINIO_ROOT_PASSWORD": _PASSWORD,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        # With these given, a client looks for no metadata service.
        self.client_env = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": _USER,
            "AWS_SECRET_ACCESS_KEY": _PASSWORD,
            "AWS_REGION": "us-east-1",
            "AWS_ALLOW_HTTP": "true",
            "NO_PROXY": "127.0.0.1",
        }

    def command(self):
        return [program("minio"), "server", "--quiet", "--address", f"127.0.0.1:{self.port}", "data"]

    def ready(self):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=10)) as connection:
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200
