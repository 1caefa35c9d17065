"""Builds the rigs' C files as shared libraries, once for each run of the tests."""

import atexit
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from tests.support import program


@cache
def library(source, name, header="", flags=()):
    """The path of the library `name`. `header` is what the source gets as names.h."""
    folder = Path(tempfile.mkdtemp(prefix="synctop-rig-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    (folder / "names.h").write_text(header)
    command = [program("gcc"), "-shared", "-fPIC", "-Wall", *flags, f"-I{folder}", Path(__file__).with_name(source)]
    subprocess.run([*command, "-o", folder / name, "-ldl"], check=True)
    return folder / name
