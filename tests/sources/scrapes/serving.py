"""Stand-ins for exporters, and the real node_exporter."""

import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.sources.watching import running
from tests.support import free_port, program, wait_for


def line(name, value, **labels):
    return name + "{" + ",".join(f'{label}="{text}"' for label, text in labels.items()) + f"}} {value}\n"


def dcgm(labels=None, host="gpu1", index=0, **fields):
    """For example dcgm(DEV_GPU_UTIL=5)."""
    labels = {"gpu": index, "UUID": f"GPU-{host}-{index}", "Hostname": host, **(labels or {})}
    return "".join(line(f"DCGM_FI_{name}", value, **labels) for name, value in fields.items())


@contextmanager
def serving(answer, certificate=None, poll_s=0.01):
    """Gives HOST:PORT. `answer(request)` gives a page, or a status, headers and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = answer(self)
            status, headers, body = reply if isinstance(reply, tuple) else (200, {}, reply)
            body = body.encode() if isinstance(body, str) else body
            with suppress(OSError):
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_suffix(".key"))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[poll_s], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def node_exporter():
    port = free_port()
    collectors = [f"--collector.{name}" for name in ("cpu", "meminfo", "diskstats", "netdev", "time", "uname")]
    listen = f"--web.listen-address=127.0.0.1:{port}"
    with running(program("prometheus-node-exporter"), listen, "--collector.disable-defaults", *collectors):
        wait_for(lambda: listens(port))
        yield f"127.0.0.1:{port}"
