"""A small /proc and /sys, for collectors and for `--root`."""

from pathlib import Path


def write(root, files):
    for name, content in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else f"{content}\n".encode())


def port(device, state="4: ACTIVE", link_layer="InfiniBand", **counters):
    names = "port_rcv_data port_xmit_data symbol_error port_rcv_errors link_downed link_error_recovery"
    files = {f"counters/{name}": value for name, value in (dict.fromkeys(names.split(), 0) | counters).items()}
    files |= {"state": state, "rate": "400 Gb/sec (4X NDR)", "link_layer": link_layer}
    return {f"sys/class/infiniband/{device}/ports/1/{name}": value for name, value in files.items()}


def process(pid, name=b"python", parent=1, uid=1000, cgroup="0::/user.slice"):
    status = b"Name:\t%s\nState:\tS (sleeping)\nPid:\t%d\nPPid:\t%d\nUid:\t%d\t0\t0\t0\n" % (name, pid, parent, uid)
    return {f"proc/{pid}/status": status, f"proc/{pid}/cgroup": cgroup}
