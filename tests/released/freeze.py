"""Write a release's model files and answers: python tests/released/freeze.py v3, with that release installed.

A file or an entry that is already there is kept, since what a release wrote must never be rewritten.
"""

import json
import sys
import warnings
from pathlib import Path

import cases
import matplotlib
from matplotlib import pyplot


def write_once(file, content):
    kept = json.loads(file.read_text()) if file.exists() else {}
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in (kept | content | kept).items())
    file.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main(folder):
    matplotlib.use("Agg")
    warnings.simplefilter("ignore")
    folder.mkdir(exist_ok=True)
    for name, (make, _) in cases.BY_VERSION[folder.name].items():
        if not (folder / f"{name}.penreg").exists():
            make().save(folder / f"{name}.penreg")
    answers = {}
    for file in sorted(folder.glob("*.penreg")):
        answers[file.stem] = cases.answers(cases.load(file), cases.new_rows(file.stem))
        pyplot.close("all")
    write_once(folder / "answers.json", answers)
    if folder.name == "v1":  # seeds mean the same in every release
        write_once(folder / "seeded.json", cases.seeded())
    write_once(folder / "signatures.json", cases.signatures())


if __name__ == "__main__":
    main(Path(__file__).parent / sys.argv[1])
