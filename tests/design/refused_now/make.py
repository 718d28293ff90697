"""Wrote the files here, with commit 5513f91 on the path. Today's penreg refuses these formulas, and opens the files."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import penreg

RIGHT_SIDES = {"bare-bar": "1 | g", "no-heights": "s(x, by = h, k = 4)", "copied-groups": "x + (1 | g/copy)"}

if __name__ == "__main__":
    rng, here, codes = np.random.default_rng(0), Path(__file__).parent, np.arange(60) % 6
    columns = {"x": rng.random(60), "g": [f"{code:03}" for code in codes], "copy": codes, "h": ["a", "b"] * 30}
    table = pd.DataFrame(columns).assign(y=codes + rng.normal(size=60))
    answers = {"rows": table[:4].to_dict("list")}
    for name, right in RIGHT_SIDES.items():
        fit = penreg.penlm(f"y ~ {right}", table, "none")
        fit.save(here / f"{name}.penreg")
        answers[name] = fit.predict(table[:4]).tolist()
    (here / "answers.json").write_text(json.dumps(answers) + "\n")
