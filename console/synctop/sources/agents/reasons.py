"""Says in plain words why the command that should have started an agent ended."""

import re
import signal

from synctop.sources.agents.bootstrap import HAS_TERMINAL, NO_PYTHON
from synctop.sources.agents.link import Failure
from synctop.text import printable

# The first that matches what ssh or kubectl printed. A node is tried again only seldom after a refusal.
_KNOWN = [
    (re.compile(pattern, re.IGNORECASE), failure)
    for pattern, failure in (
        (
            r"pam_slurm_adopt|no active jobs|Access denied",
            Failure("the node denies access, perhaps because you have no job on it", refused=True),
        ),
        (
            r"IDENTIFICATION HAS CHANGED",
            Failure("its ssh host key has changed: check why, then mend ~/.ssh/known_hosts", refused=True),
        ),
        (
            r"Host key verification failed",
            Failure("its ssh host key is not known: log in once with ssh to accept it", refused=True),
        ),
        (
            r"Permission denied \(|Too many authentication failures",
            Failure("ssh refused the login: it must work with a key, and ask for no password", refused=True),
        ),
        (re.escape(NO_PYTHON), Failure(NO_PYTHON)),
        (re.escape(HAS_TERMINAL), Failure(HAS_TERMINAL, refused=True)),
        (r"Could not resolve hostname", Failure("its name does not resolve")),
        (r"ssh: connect .*Connection refused", Failure("connection refused: sshd is not listening")),
        (r"No route to host|Network is unreachable", Failure("there is no route to it")),
        (r"(Connection|Operation) timed out|server .* not responding", Failure("it does not answer: timed out")),
        (r"(kex|ssh)_exchange_identification", Failure("sshd closed the connection before the login: it may be busy")),
    )
]
_REFUSAL = re.compile(r"forbidden|unauthorized|account .*(expired|locked|not available)", re.IGNORECASE)
_CHATTER = re.compile(r"Warning: Permanently added|Defaulted container|command terminated with exit code")


def explain_exit(program: str, status: int | None, output: bytes, was_up: bool) -> Failure:
    """`output` is the end of what it printed. Once the agent was up, that must not include the login's noise."""
    text = output.decode("utf-8", "replace")
    known = next((failure for pattern, failure in _KNOWN if pattern.search(text)), None)
    if known:
        return known
    lines = [line.strip() for line in text.splitlines() if line.strip() and not _CHATTER.match(line)]
    last = printable(lines[-1])[:200] if lines else ""
    summary = "the connection to the agent ended" if was_up else f"{program} ended before an agent started"
    return Failure(f"{summary}{_how(status)}{': ' if last else ''}{last}", not was_up and bool(_REFUSAL.search(last)))


def _how(status: int | None) -> str:
    if not status:
        return ""
    return f" (exit status {status})" if status > 0 else f" ({(signal.strsignal(-status) or 'signal').lower()})"
