"""Agghoo against cross-validation at the published size: n = 100, d = 1,000, 10 splits of 80 rows."""

import argparse
from pathlib import Path

from penreg.simulate import agghoo_study

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repetitions", type=int, default=100)
    parser.add_argument("--plot", type=Path, default=Path(__file__).parents[1] / "docs" / "agghoo.png")
    given = parser.parse_args()
    study = agghoo_study(r=[3, 10, 30, 60], s=[2, 5, 15], repetitions=given.repetitions)
    print(study)
    study.plot().figure.savefig(given.plot, dpi=110)
