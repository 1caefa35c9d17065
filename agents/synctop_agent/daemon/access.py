"""Who may read a daemon's samples: its address, its certificate and its token."""

import os
import re
import socket
from typing import TYPE_CHECKING, Optional

from synctop_agent.saved_text import decoded
from synctop_agent.wire import DEFAULT_PORT

if TYPE_CHECKING:
    import ssl

TOKEN_VARIABLE = "SYNCTOP_TOKEN"
_TOKEN = re.compile(r"[!-~]{16,256}$")
_ADDRESS = re.compile(r"(?:\[([^\]]+)\]|([^:\[\]]*))(?::([0-9]{1,5}))?$")


class SetupError(Exception):
    """Bad usage or input. The message names the file or option and the cause."""


def read_token(file: Optional[str]) -> Optional[str]:
    """From `file`, or else from the environment. No message repeats it."""
    text = os.environ.get(TOKEN_VARIABLE) or None
    if file:
        try:
            with open(file, "rb") as opened:
                data = opened.read(4096)
        except OSError as error:
            raise SetupError(f"{file}: {error.strerror}") from None
        text = decoded(data)
    if text is not None and not _TOKEN.match(text.strip()):
        raise SetupError(
            f"{file or TOKEN_VARIABLE} must hold one token of 16 to 256 ASCII characters with no space:"
            " make one with `openssl rand -hex 32`"
        )
    return text and text.strip()


def tls_context(certificate: str, key: Optional[str]) -> "ssl.SSLContext":
    import ssl  # only here, since it adds megabytes to the agent

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    if hasattr(ssl, "TLSVersion"):
        context.minimum_version = ssl.TLSVersion.TLSv1_2
    else:
        context.options |= ssl.OP_NO_TLSv1 | ssl.OP_NO_TLSv1_1
    try:
        for file in (certificate, key or certificate):
            with open(file, "rb"):
                pass
        context.load_cert_chain(certificate, key, password=lambda: b"")
    except ssl.SSLError:
        files = f"{certificate} and {key}" if key else certificate
        raise SetupError(f"{files} must hold a PEM certificate and its key, with no passphrase") from None
    except OSError as error:
        raise SetupError(f"{error.filename}: {error.strerror}") from None
    return context


def listen(address: str, may_be_public: bool) -> socket.socket:
    found = _ADDRESS.match(":" + address if address.isdigit() else address)
    if not found or int(found.group(3) or 0) > 65535:
        raise SetupError(
            f"--listen {address} is not HOST:PORT, such as 127.0.0.1:{DEFAULT_PORT} or [::1]:{DEFAULT_PORT}"
        )
    host = found.group(1) or found.group(2) or ("127.0.0.1" if address.isdigit() else "0.0.0.0")
    try:
        family, kind, _, _, place = socket.getaddrinfo(host, found.group(3) or DEFAULT_PORT, type=socket.SOCK_STREAM)[0]
        if not (may_be_public or place[0] == "::1" or str(place[0]).startswith("127.")):
            raise SetupError(
                f"--listen {address} is open to other machines: give --tls-cert and a token"
                f" (--token-file or {TOKEN_VARIABLE}), or say --insecure"
            )
        listener = socket.socket(family, kind)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(place)
        listener.listen(512)
    except (OSError, UnicodeError) as error:
        raise SetupError(f"cannot listen on {address}: {getattr(error, 'strerror', error)}") from None
    listener.setblocking(False)
    return listener
