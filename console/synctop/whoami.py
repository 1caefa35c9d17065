"""Who is at the keyboard, to sign an acknowledgement, a note or a silence."""

import getpass
import os


def operator() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # in a container, a uid may have no name
        return f"uid {os.getuid()}"
