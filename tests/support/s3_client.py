"""Just enough of an S3 client to test the default store."""

import hashlib
import hmac
import re
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from http.client import HTTPConnection
from urllib.parse import quote


def request(host, method, path, headers=(), body=None):
    with closing(HTTPConnection(host, timeout=120)) as connection:
        connection.request(method, path, body, dict(headers))
        response = connection.getresponse()
        return response.status, response.read()


@dataclass(frozen=True)
class S3:
    host: str  # and port
    access_key: str
    secret_key: str

    def signed(self, method, name, body=None, query=""):
        """Ask about an object of the bucket. Gives the status and body."""
        return request(self.host, method, *self.signature(method, name, body, query), body)

    def signature(self, method, name, body=None, query=""):
        """The target and headers of that request, by AWS's signature 4."""
        path, now = quote(f"/backups/{name}".rstrip("/")), f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
        digest = hashlib.sha256(body or b"").hexdigest()
        headers = {"host": self.host, "x-amz-content-sha256": digest, "x-amz-date": now}
        names, scope = ";".join(headers), f"{now[:8]}/us-east-1/s3/aws4_request"
        lines = (f"{header}:{value}" for header, value in headers.items())
        asked = "\n".join([method, path, query, *lines, "", names, digest])
        text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(asked.encode()).hexdigest()}"
        key = f"AWS4{self.secret_key}".encode()
        for part in (*scope.split("/"), text):
            key = hmac.digest(key, part.encode(), "sha256")
        headers["Authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={self.access_key}/{scope}, "
            f"SignedHeaders={names}, Signature={key.hex()}"
        )
        return f"{path}?{query}" if query else path, headers

    def put(self, name, body):
        """No name and no body make the bucket."""
        status, answer = self.signed("PUT", name, body)
        if status != 200:
            raise ConnectionError(f"HTTP {status}: {answer}")
        return True

    def get(self, name):
        status, body = self.signed("GET", name)
        assert status == 200, (name, status, body)
        return body

    def names(self):
        status, body = self.signed("GET", "", query="list-type=2&max-keys=10000")
        assert status == 200, body
        return set(re.findall(r"<Key>([^<]*)</Key>", body.decode()))
