"""The command line: penreg FORMULA DATA."""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from penreg import PenregError, load_data, penglm, penlm, read_data
from penreg.io.bundled import NAMES
from penreg.losses import named_by
from penreg.penalties import PENALTIES


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("penreg", description="Fit a penalised regression and print its summary.")
    parser.add_argument("formula", help='an R formula, such as "y ~ x1 + x2"')
    parser.add_argument("data", help=f"a file, or one of {', '.join(NAMES)}")
    parser.add_argument("--penalty", default="auto", help=f"{', '.join(PENALTIES)}; by default the lasso")
    parser.add_argument("--family", help=", ".join(named_by("family")))
    parser.add_argument("--report", metavar="OUT.html", help="also write a report")
    given = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(f"penreg: warning: {message}", file=sys.stderr)
        try:
            is_file = Path(given.data).is_file() or Path(given.data).suffix
            data = read_data(given.data) if is_file else load_data(given.data)
            if given.family is None:
                fit = penlm(given.formula, data, given.penalty)
            else:
                fit = penglm(given.formula, data, given.family, given.penalty)
            print(fit.summary())
            if given.report:
                fit.report(given.report)
        except (PenregError, ImportError) as error:
            print(f"penreg: error: {error}", file=sys.stderr)
            return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
