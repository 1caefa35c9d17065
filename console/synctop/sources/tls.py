"""Which certificates the console trusts, for agents, exporters, Prometheus and receivers alike."""

import ssl
from pathlib import Path

from synctop.errors import UserError


def trusting(ca_file: Path | None) -> ssl.SSLContext:
    """With no file, the system's own authorities."""
    try:
        return ssl.create_default_context(cafile=ca_file)
    except ssl.SSLError:
        raise UserError(f"--ca-file {ca_file} holds no certificate in PEM form") from None
    except OSError as error:
        raise UserError(f"--ca-file {ca_file}: {error.strerror}") from None


def distrust_reason(error: ssl.SSLCertVerificationError) -> str:
    return f"its certificate is not trusted ({error.verify_message.rstrip('.')}): see --ca-file"
