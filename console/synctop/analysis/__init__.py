"""From readings to meaning: work, the ledger, indices and incidents. Nothing here does I/O."""
