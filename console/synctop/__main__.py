"""The entry point. Imports take a moment, and Ctrl-C during them must be as quiet as it is later."""

import sys


def run() -> None:
    try:
        from synctop.cli.main import main

        main()
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    run()
