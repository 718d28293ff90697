"""The models on mgcv's help pages: python -m benchmarks.against_r.help_pages [RSCRIPT]

Each must match gam(method = "REML"), or be refused. The refusals are printed, so that their advice can be read.
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import penreg

TRANSLATED = {"formula", "family", "data", "select"}
LINK, RANDOM_CURVE, EDF = 1e-3, 0.03, 0.05  # the first two are shares of the linear predictors' spread


def models(rscript):
    with tempfile.TemporaryDirectory() as folder:
        script, file = Path(__file__).parent / "R" / "help_pages.R", Path(folder, "models.json")
        subprocess.run([rscript, script, file], check=True, stdout=subprocess.DEVNULL)
        return json.loads(file.read_text())


def fitted(model):
    """Arguments that have no translation are passed by their own names."""
    arguments = {name: model.get(name) for name in model["arguments"] if name not in TRANSLATED}
    if arguments.get("method") == "REML":
        del arguments["method"]
    table = pd.DataFrame(model.get("table", {}))
    for name, is_ordered in dict(model.get("ordered", ())).items():  # which says so of each factor
        table[name] = pd.Categorical(table[name], ordered=is_ordered)
    arguments |= {"select": model["select"], "link": model.get("link")}
    return penreg.penglm(model.get("formula"), table, model.get("family", "gaussian"), "none", **arguments)


def verdict(model):
    try:
        fit = fitted(model)
    except penreg.PenregError as error:
        return "refused", str(error)
    gap = np.abs(fit.predict() - model["eta"]).max() / np.std(model["eta"])
    edf = fit.smooths()["edf"].sum() - model["edf"]
    matches = gap <= (RANDOM_CURVE if '"fs"' in model["formula"] else LINK) and abs(edf) <= EDF
    return "match" if matches else "differ", f"linear predictors by {gap:.0e}, edf by {edf:.3f}"


def main():
    counts = Counter()
    for model in models(sys.argv[1] if sys.argv[1:] else "Rscript"):
        outcome, words = verdict(model)
        counts[outcome] += 1
        print(f"{outcome:8}{model['page']}: {model.get('formula', '')}\n        {words}")
    print(f"{counts.total()} models: {counts['match']} match, {counts['refused']} refused, {counts['differ']} differ")
    return int(counts["differ"] > 0)


if __name__ == "__main__":
    sys.exit(main())
