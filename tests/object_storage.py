"""An S3 server on loopback."""

import logging
import uuid

import pyarrow.fs
import pytest

SECRET = "wJalr/K7MDENG+bPx"


@pytest.fixture(scope="session")
def s3_server():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


class Bucket:
    def __init__(self):
        self.name = uuid.uuid4().hex
        self.storage = pyarrow.fs.FileSystem.from_uri(f"s3://{self.name}?allow_bucket_creation=true")[0]
        self.storage.create_dir(self.name)

    def put(self, key, file):
        with self.storage.open_output_stream(f"{self.name}/{key}", compression=None) as stream:
            stream.write(file.read_bytes())
        return f"s3://{self.name}/{key}"


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """With these settings, the client looks nowhere else for a server, a region or credentials."""
    settings = {"ENDPOINT_URL": s3_server, "ACCESS_KEY_ID": "tests", "SECRET_ACCESS_KEY": SECRET}
    settings |= {"ENDPOINT_URL_S3": s3_server, "REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    return Bucket()
