"""A relay between a console and a daemon on loopback, which a test can cut in the middle of a frame."""

import select
import socket
import threading
from contextlib import contextmanager, suppress


class _Relay:
    """It carries one connection at a time."""

    def __init__(self, listener, daemon_port):
        self.port = listener.getsockname()[1]
        self._listener, self._daemon_port = listener, daemon_port
        self._left = self._answer = None

    def cut_after(self, count):
        """Closes the connection once this many more bytes have come from the daemon."""
        self._left = count

    def answer_next_with(self, data):
        self._answer = data

    def run(self):
        while True:
            try:
                console, _ = self._listener.accept()
            except OSError:
                return
            with console, suppress(OSError), socket.create_connection(("127.0.0.1", self._daemon_port)) as daemon:
                answer, self._answer = self._answer, None
                if answer:
                    console.sendall(answer)
                self._carry(console, daemon)

    def _carry(self, console, daemon):
        while True:
            for source in select.select([console, daemon], [], [])[0]:
                data = source.recv(65536)
                left = self._left if source is daemon else None
                (console if source is daemon else daemon).sendall(data[:left])
                if left is not None:
                    self._left = left - len(data) if left > len(data) else None
                if not data or (left is not None and self._left is None):
                    return


@contextmanager
def relay(daemon_port):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        cable = _Relay(listener, daemon_port)
        threading.Thread(target=cable.run, daemon=True).start()
        try:
            yield cable
        finally:
            listener.shutdown(socket.SHUT_RDWR)
