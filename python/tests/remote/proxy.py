"""A proxy on loopback that counts requests and bytes, and makes the network slow or faulty."""

import contextlib
import math
import re
import socket
import struct
import threading
import time
from dataclasses import dataclass

PIECE = 256 << 10
ERROR_BODY = b"<Error>this is not a part of any store</Error>" * 100


@dataclass
class Request:
    head: str
    status: int = 0
    """0 if no reply was begun."""
    sent: int = 0
    """Bytes of the reply's body."""
    fault: str | int | None = None

    @property
    def range(self):
        """The bytes that were sent, if a range was asked for."""
        start = int(re.search(r"(?im)^range: bytes=(\d+)-", self.head)[1])
        return range(start, start + self.sent)


class Proxy:
    """Passes GET and HEAD on to `upstream`, a port. It leaves `Host` alone, so signatures hold."""

    def __init__(self, upstream):
        self._upstream, self._lock = upstream, threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.port = self._listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.requests, self.most_in_flight = [], 0
        self._clients, self._in_flight, self._line_is_free = set(), 0, 0.0
        self._closed = threading.Event()
        self.shape()
        self.inject()
        threading.Thread(target=self._accept, daemon=True).start()

    def shape(self, delay=0.0, each=math.inf, total=math.inf):
        """Sets the seconds before each reply, and the bytes a second of one reply and of all."""
        self._delay, self._each, self._total = delay, each, total

    def inject(self, *faults, then=None):
        """Gives each of the next requests its fault, and all later ones `then`.

        A fault is None, a status to answer with, "reset" or "stall" before the reply, "empty" for
        no body, "short" or "hang" after half of it, or "garble" for other bytes.
        """
        with self._lock:
            self._faults, self._then = list(faults), then

    def take(self):
        """The requests since the last call."""
        with self._lock:
            taken, self.requests, self.most_in_flight = self.requests, [], 0
        return taken

    def wait_for(self, is_it):
        """Waits for a request that `is_it` accepts."""
        deadline = time.monotonic() + 120
        while not any(map(is_it, self.requests)):
            assert time.monotonic() < deadline, "no such request came"
            time.sleep(0.01)

    def wait_until_idle(self):
        seen = None
        while self._in_flight or seen != len(self.requests):
            seen = len(self.requests)
            time.sleep(0.1)

    def address(self):
        return self.url

    def disconnect(self):
        """Ends every connection, with whatever was still on its way."""
        for client in list(self._clients):
            with contextlib.suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._closed.set()
        with self._listener, contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self.disconnect()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        self._clients.add(client)
        with contextlib.suppress(OSError), client, socket.socket() as server:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with client.makefile("rb") as asked, server.makefile("rb") as replies:
                is_connected = False
                while head := read_head(asked):
                    with self._counted(head) as request:
                        if not is_connected and server.connect_ex(("127.0.0.1", self._upstream)):
                            request.fault = "no server"
                            break
                        is_connected = True
                        if not self._answer(request, client, server, replies):
                            break
        self._clients.discard(client)

    @contextlib.contextmanager
    def _counted(self, head):
        with self._lock:
            request = Request(head, fault=self._faults.pop(0) if self._faults else self._then)
            self.requests.append(request)
            self._in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self._in_flight)
        try:
            yield request
        finally:
            with self._lock:
                self._in_flight -= 1

    def _answer(self, request, client, server, replies):
        """Returns whether the connection can take another request."""
        fault = request.fault
        time.sleep(self._delay)
        if fault == "reset":
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            return False
        if fault == "stall":
            return not self._closed.wait()
        if isinstance(fault, int):
            # Real services quote the request too, with whatever secret it holds.
            request.status, body = fault, ERROR_BODY + request.head.encode("latin-1")
            client.sendall(b"HTTP/1.1 %d No\r\nContent-Length: %d\r\n\r\n" % (fault, len(body)))
            client.sendall(body)
            return True

        server.sendall(request.head.encode("latin-1"))
        if not (head := read_head(replies)):
            return False
        request.status = int(head.split()[1])
        length = int(re.search(r"(?im)^content-length: *(\d+)", head)[1])
        length = 0 if request.head.startswith("HEAD") else length
        wanted = {"empty": 0, "short": length // 2, "hang": length // 2}.get(fault, length)
        client.sendall(head.encode("latin-1"))
        began, buffer = time.monotonic(), memoryview(bytearray(min(wanted, PIECE)))
        while request.sent < wanted:
            piece = buffer[: replies.readinto(buffer[: wanted - request.sent])]
            if not piece:
                return False
            if fault == "garble":
                piece[::61] = bytes(byte ^ 1 for byte in piece[::61])
            self._pace(len(piece), began + (request.sent + len(piece)) / self._each)
            request.sent += len(piece)
            client.sendall(piece)
        if fault == "hang":
            self._closed.wait()
        return wanted == length

    def _pace(self, count, earliest):
        with self._lock:
            now = time.monotonic()
            # A sleep that ran over is made up for, but a line that was idle saves up no more.
            free = self._line_is_free = max(self._line_is_free, now - 0.005) + count / self._total
        if (wait := max(free, earliest) - now) > 0:
            time.sleep(wait)


def read_head(file):
    """The head of the next request or reply, or nothing at the end of the connection."""
    lines = []
    while line := file.readline():
        lines.append(line)
        if line == b"\r\n":
            return b"".join(lines).decode("latin-1")
    return ""
