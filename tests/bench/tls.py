"""The start of the benchmark `live`, over tls://. Its minutes can be set beside the same ones there."""

from tests.bench import live

if __name__ == "__main__":
    live.main(minutes=2, scheme="tls")
