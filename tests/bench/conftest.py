import sys
from pathlib import Path

# The benchmark is a folder of scripts, which the peers' environments run too.
sys.path.append(str(Path(__file__).parents[2] / "benchmarks" / "peers"))
