"""The agent as a daemon, which serves several consoles from one sampling loop."""
