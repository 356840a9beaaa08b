"""MinIO and nginx on loopback, each with its own folder and configuration."""

import contextlib
import hashlib
import hmac
import http.client
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import quote, urlencode

KEY_ID, SECRET = "tester", "hush-5f3a9c1e7b"
BUCKET, REGION = "datasets", "us-east-1"


def find(program):
    """Where a server is installed: by `scripts/servers`, on the PATH, or by Debian."""
    folders = [f"{sys.prefix}-minio/bin", os.environ.get("PATH", ""), "/usr/sbin"]
    return shutil.which(program, path=os.pathsep.join(folders))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def confined(environment, home, dead_end):
    """`environment` without any account or proxy. What a client would send to its default address
    goes to `dead_end` instead."""
    ours = ("AWS_", "GOOGLE_", "AZURE_", "XDG_", "SSL_CERT_", "CHUNKWELL_CACHE_", "SERVICE_ACCOUNT")
    kept = {
        name: value
        for name, value in environment.items()
        if not (name.startswith(ours) or name.lower().endswith("_proxy"))
    }
    return kept | {
        "HOME": str(home),
        "AWS_ACCESS_KEY_ID": "nobody",
        "AWS_SECRET_ACCESS_KEY": "nothing",
        "AWS_ENDPOINT_URL": dead_end,
        "AWS_METADATA_ENDPOINT": dead_end,
        "ALL_PROXY": dead_end,
        "NO_PROXY": "127.0.0.1",
    }


class Server:
    def __init__(self, folder):
        self.folder, self.port = Path(folder), free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _launch(self, command, environment, is_ready):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                if is_ready():
                    return
            time.sleep(0.05)
        self.kill()
        raise RuntimeError(f"{command[0]} did not start: {(self.folder / 'log').read_text()}")

    def status(self, method, target, body=b""):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, 60)) as link:
            link.request(method, target, body)
            return link.getresponse().status


class Minio(Server):
    """An S3 server with one bucket."""

    secret = SECRET

    def start(self):
        environment = {
            "HOME": str(self.folder),
            "MINIO_ROOT_USER": KEY_ID,
            "MINIO_ROOT_PASSWORD": self.secret,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_API_ODIRECT": "off",
        }
        command = [find("minio"), "server", "--address", f"127.0.0.1:{self.port}"]
        # It answers 503 until it is ready, and 409 if the bucket is there from before.
        self._launch(
            [*command, self.folder / "data"],
            environment,
            lambda: self.status("PUT", self.signed("", "PUT")) in (200, 409),
        )

    def options(self, endpoint):
        return {"endpoint": endpoint, "access_key_id": KEY_ID, "secret_access_key": self.secret}

    def put(self, key, path):
        assert self.status("PUT", self.signed(key, "PUT"), Path(path).read_bytes()) == 200

    def delete(self, key):
        assert self.status("DELETE", self.signed(key, "DELETE")) == 204

    def signed(self, key, method="GET", host=None, seconds=3600):
        """The path and query of a presigned request, by AWS's Signature Version 4."""
        path, now = quote(f"/{BUCKET}/{key}"), time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        scope = f"{now[:8]}/{REGION}/s3/aws4_request"
        fields = {
            "X-Amz-Algorithm": "AWS4-HMAC-SHA256",
            "X-Amz-Credential": f"{KEY_ID}/{scope}",
            "X-Amz-Date": now,
            "X-Amz-Expires": seconds,
            "X-Amz-SignedHeaders": "host",
        }
        query, host = urlencode(fields), host or f"127.0.0.1:{self.port}"
        request = f"{method}\n{path}\n{query}\nhost:{host}\n\nhost\nUNSIGNED-PAYLOAD"
        text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
        signature = f"AWS4{self.secret}".encode()
        for part in (*scope.split("/"), text):
            signature = hmac.digest(signature, part.encode(), "sha256")
        return f"{path}?{query}&X-Amz-Signature={signature.hex()}"


NGINX = """
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 900; }}
http {{
    access_log off;
    sendfile on;
    absolute_redirect off;
    keepalive_requests 1000000;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    uwsgi_temp_path temp;
    scgi_temp_path temp;
    server {{
        listen 127.0.0.1:{port} backlog=1024;
        listen 127.0.0.1:{tls_port} ssl;
        ssl_certificate certificate.pem;
        ssl_certificate_key key.pem;
        root www;
        location /no-ranges/ {{ alias www/; max_ranges 0; }}
        location /no-etag/ {{ alias www/; etag off; }}
        location /gzip-if-asked/ {{ alias www/; gzip on; gzip_types *; }}
        location /gzip-always/ {{ alias www/; gzip_static always; }}
        location /password/ {{ alias www/; auth_basic data; auth_basic_user_file users; }}
        location ~ ^/moved/(.*) {{ return 302 /$1$is_args$args; }}
        location /loop/ {{ return 302 $uri; }}
    }}
}}
"""


class Nginx(Server):
    """A web server. Each location of its configuration serves the same files in another way."""

    def start(self):
        tls_port, self.certificate = free_port(), self.folder / "certificate.pem"
        self.tls_url = f"https://127.0.0.1:{tls_port}"
        (self.folder / "www").mkdir()
        (self.folder / "users").write_text(f"{KEY_ID}:{{PLAIN}}{SECRET}\n")
        (self.folder / "nginx.conf").write_text(NGINX.format(port=self.port, tls_port=tls_port))
        certify = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test "
            "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE "
            "-keyout key.pem -out certificate.pem"
        )
        subprocess.run(certify.split(), cwd=self.folder, check=True, capture_output=True)
        command = [find("nginx"), "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]
        self._launch(command, {}, lambda: self.status("GET", "/nothing") == 404)

    def put(self, key, path):
        """Replaces the file at once, as an upload to a bucket does."""
        target = self.folder / "www" / key
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, self.folder / "upload").replace(target)

    def delete(self, key):
        (self.folder / "www" / key).unlink()
