"""Runs each script of R/ in the first of several R installations that has its packages."""

import functools
import hashlib
import json
import subprocess
import tempfile
from pathlib import Path

SCRIPTS = Path(__file__).with_name("R")
PACKAGES = {
    "stats": ["MASS", "survival", "sandwich"],
    "glmnet": ["glmnet", "survival"],
    "mgcv": ["mgcv", "survival"],
    "lme4": ["lme4", "lmerTest", "glmmTMB"],
    "fixest": ["fixest", "survival"],
    "logistf": ["logistf"],
    "marginaleffects": ["marginaleffects", "mgcv"],
    "leaps": ["leaps"],
    "pls": ["pls"],
}
OLDEST = {"glmnet": (5, 0), "fixest": (0, 13)}  # for cox.ties, and for the values of fixef.rm


@functools.cache
def installed(rscript):
    """The version of R and of each package."""
    code = 'p <- installed.packages(); cat("R", format(getRversion()), rbind(rownames(p), p[, "Version"]))'
    words = subprocess.run([rscript, "-e", code], check=True, capture_output=True, text=True).stdout.split()
    return dict(zip(words[-2::-2], words[::-2]))  # backwards, so that the first library on the path wins


def _has(rscript, package):
    version = installed(rscript).get(package)
    return bool(version) and tuple(map(int, version.replace("-", ".").split("."))) >= OLDEST.get(package, ())


def choose(script, rscripts):
    needed = [*PACKAGES[script], "jsonlite"]
    for rscript in rscripts:
        if all(_has(rscript, package) for package in needed):
            return rscript
    names = [f"{name} {'.'.join(map(str, OLDEST[name]))} or later" if name in OLDEST else name for name in needed]
    raise SystemExit(f"No R has all of {', '.join(names)}. Install them, or name another R with --rscript.")


def versions(script, rscript):
    return ", ".join(f"{name} {installed(rscript)[name]}" for name in [*PACKAGES[script], "R"])


def ask(script, rscript, function, drawn, cache):
    """What a script's `answers` or `evidence` gives for each case. R is asked only for those not in the cache."""
    sources = [SCRIPTS / f"{name}.R" for name in ("common", script)]
    shared = "".join(source.read_text() for source in sources) + versions(script, rscript) + function
    files = []
    with tempfile.TemporaryDirectory() as folder:
        jobs = []
        for case, table in drawn:
            rows = table.to_csv(index=False)
            key = hashlib.sha256((shared + json.dumps(case) + rows).encode()).hexdigest()
            files.append(Path(cache, f"{key}.json"))
            if not files[-1].exists():
                Path(folder, key).write_text(rows)
                jobs.append({"case": case, "table": str(Path(folder, key)), "into": str(files[-1])})
        if jobs:
            Path(folder, "jobs.json").write_text(json.dumps(jobs))
            subprocess.run([rscript, SCRIPTS / "run.R", Path(folder, "jobs.json"), function, *sources], check=True)
    return [json.loads(file.read_text()) or {} for file in files]
