"""How fast logs are read, and whether memory follows their length. The tables are random numbers in the usual shape."""

import random
import subprocess
import sys
import tempfile
from pathlib import Path

HEADER = "time,node,gpu,job,model,util_pct,sm_active_pct,power_w,sm_clock_mhz,temp_c,mem_used_mib,clock_reasons,xid\n"
READ = """
import resource, sys, time
from pathlib import Path
from synctop.sources.files import open_files
from synctop.sources.options import ReadOptions
began = time.process_time()
for _ in open_files([Path(sys.argv[1])], ReadOptions(), print):
    pass
print(f"{time.process_time() - began:.2f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB at most")
"""


def write(path, rows, nodes=8):
    """Node after node, so that the reader has to sort."""
    rng = random.Random(0)
    with path.open("w") as file:
        file.write(HEADER)
        for node in range(nodes):
            for second in range(rows // nodes // 8):
                time = 1_790_000_000 + second + rng.randrange(20) / 1000
                file.writelines(
                    f"{time:.3f},gpu{node:03},{gpu},42,NVIDIA H100,{rng.randint(90, 100)},{rng.uniform(60, 90):.1f},"
                    f"{rng.uniform(400, 700):.1f},1980,{rng.randint(50, 70)},71322,0,\n"
                    for gpu in range(8)
                )


def main():
    with tempfile.TemporaryDirectory() as folder:
        for rows in (100_000, 1_000_000, 4_000_000):
            write(path := Path(folder, "table.csv"), rows)
            print(f"{rows:,} rows, {path.stat().st_size >> 20} MiB:", end=" ", flush=True)
            subprocess.run([sys.executable, "-c", READ, path], check=True)


if __name__ == "__main__":
    main()
