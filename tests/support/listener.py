"""A stream server on loopback or a Unix socket that keeps what it is sent."""

import selectors
import socket
import threading
from pathlib import Path
from typing import Any, Optional

from .ports import free_port
from .reports import Report, parse_jsonl
from .waiting import wait_until


class Listener:
    """Listens from start() to stop(), any number of times, at the same address."""

    def __init__(self, host: str = "127.0.0.1", path: Optional[Path] = None, receive_buffer: Optional[int] = None):
        self.host = host
        self.path = path
        self.port = 0 if path else free_port()
        self.connections: list[bytearray] = []
        self.reading = True
        self._receive_buffer = receive_buffer
        self._open = 0
        self._stopping = threading.Event()
        self._thread: Optional[threading.Thread] = None

    def __enter__(self) -> "Listener":
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def output(self, **keys: Any) -> dict[str, Any]:
        """The config of a TCP output to this listener."""
        return {"type": "socket", "uri": self.host, "port": self.port, **keys}

    def start(self) -> "Listener":
        server = socket.socket(socket.AF_UNIX if self.path else socket.AF_INET6 if ":" in self.host else socket.AF_INET)
        server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if self._receive_buffer:
            server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, self._receive_buffer)
        server.bind(str(self.path) if self.path else (self.host, self.port))
        server.listen()
        self._stopping.clear()
        self._thread = threading.Thread(target=self._serve, args=(server,), daemon=True)
        self._thread.start()
        return self

    def stop(self) -> None:
        """Closes the connections and stops listening. While `reading`, it first takes what has arrived."""
        if self._thread:
            self._stopping.set()
            self._thread.join()
            self._thread = None
            if self.path:
                self.path.unlink(missing_ok=True)

    def wait_closed(self) -> None:
        """Waits until a peer has connected and every connection has been read to its end."""
        wait_until(lambda: self.connections and not self._open, "the peer to close its connection")

    def wait_idle(self) -> None:
        """Waits until no connection is open, whether or not there has been one."""
        wait_until(lambda: not self._open, "the peer to close its connection")

    def reports(self, complete: bool = False) -> list[Report]:
        return [report for data in list(self.connections) for report in parse_jsonl(bytes(data), complete)]

    def _serve(self, server: socket.socket) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(server, selectors.EVENT_READ)
            while True:
                last = self._stopping.is_set()
                for key, _ in selector.select(0 if last else 0.05):
                    if key.fileobj is server:
                        self._open += 1
                        self.connections.append(bytearray())
                        selector.register(server.accept()[0], selectors.EVENT_READ, self.connections[-1])
                    elif self.reading:
                        self._receive(selector, key)
                    else:
                        self._stopping.wait(0.02)
                if last:
                    break
            for key in list(selector.get_map().values()):
                assert isinstance(key.fileobj, socket.socket)
                key.fileobj.close()
            self._open = 0

    def _receive(self, selector: selectors.BaseSelector, key: selectors.SelectorKey) -> None:
        peer = key.fileobj
        assert isinstance(peer, socket.socket)
        try:
            while data := peer.recv(1 << 20, socket.MSG_DONTWAIT):
                key.data.extend(data)
        except BlockingIOError:
            return
        except ConnectionResetError:
            pass
        selector.unregister(peer)
        peer.close()
        self._open -= 1
