"""Real programs and stand-ins for tests that need a node: an sshd, a driver, a daemon, a /proc and /sys."""
