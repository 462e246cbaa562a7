"""Does correcting pay? A reviewer, simulated from true outlines, teaches the shipped models.

Studies, features and results are kept in --work under the models' digests, so a second call
resumes, and one with new weights starts afresh.

    python -m benchmarks.learning --data DATA --work runs/learning
"""

import argparse
from pathlib import Path

from benchmarks.learning import findings, gate, outlines
from benchmarks.learning.shifts import SHIFTS
from benchmarks.learning.trials import METHODS

PARTS = {
    "speed": findings.report_speed,
    "findings": findings.report,
    "outlines": outlines.report,
    "forgetting": outlines.report_forgetting,
    "gate": gate.report,
    "what-next": outlines.report_ranking,
}

parser = argparse.ArgumentParser(
    description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
)
parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
parser.add_argument("--work", type=Path, required=True, help="a folder for studies and results")
parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
parser.add_argument("--shifts", nargs="+", choices=list(SHIFTS), default=list(SHIFTS))
parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
parser.add_argument("--seeds", type=int, default=5)
arguments = parser.parse_args()
for part in arguments.parts:
    PARTS[part](arguments)
