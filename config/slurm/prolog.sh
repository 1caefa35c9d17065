#!/bin/sh
# A Slurm prolog that keeps jobs off a node with a hardware fault: Prolog=/etc/slurm/prolog.sh in slurm.conf.
#
# A prolog that fails drains its node, so this one fails only when synctop says critical (exit 2). A warning, no data,
# a time-out or a missing synctop lets the job start.

# Slurm gives a prolog no search path.
PATH=/usr/local/bin:/usr/bin:/bin
export PATH

verdict=$(timeout --kill-after=2 15 synctop check local --hardware 2>&1)
status=$?

if [ "$status" -ne 0 ]; then
    logger -t synctop-prolog -- "job ${SLURM_JOB_ID:-?}: $verdict" 2>/dev/null
fi
[ "$status" -ne 2 ]
