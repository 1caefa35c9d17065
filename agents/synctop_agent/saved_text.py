"""The text of a small file that a person has saved: a token, a URL, a list of hosts or a config."""

import codecs


def decoded(data: bytes, errors: str = "replace") -> str:
    """Notepad may put a mark before UTF-8, and PowerShell's `>` writes UTF-16."""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if wide else "utf-8-sig", errors)
