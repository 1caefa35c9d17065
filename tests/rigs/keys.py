"""Certificates for the tests' own servers."""

import subprocess

from tests.support import program


def self_signed(path, addresses=("127.0.0.1",)):
    """Self-signed, at `path`. Its key lies beside it, and ends in .key."""
    command = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN={path.stem}"
    names = ",".join(f"IP:{address}" for address in addresses)
    files = ["-addext", f"subjectAltName={names}", "-out", path, "-keyout", path.with_suffix(".key")]
    subprocess.run([program("openssl"), *command.split(), *files], check=True, capture_output=True)
    return path
