"""Running unattended: alert delivery, /metrics, and the verdict of `check`. docs/on-call.md is the manual."""
