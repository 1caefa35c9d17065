"""One file a source of readings."""
