"""What a user waits for after installing, and in each later session: python -m benchmarks.start"""

import os
import subprocess
import sys
import tempfile

JOBS = {
    "import": "import penreg; from penreg import load_data, penglm",
    "lm": "print(penglm('CONSO ~ PUISSANCE + POIDS', load_data('cars'), 'gaussian', 'none').summary())",
    "logit": "print(penglm('low ~ lwt + race + smoke', load_data('birthwt'), 'binomial', 'none').summary())",
    "lasso": "print(penglm('CONSO ~ PUISSANCE + POIDS', load_data('cars')).summary())",
    "logistic lasso": "print(penglm('class ~ .', load_data('breast_cancer'), 'binomial').summary())",
    "Cox lasso": "print(penglm('Surv(time, status) ~ age + sex', load_data('lung'), 'cox').summary())",
}


def seconds_in_turn(cache):
    """Each job's seconds, in one new process."""
    lines = (f"t = perf_counter(); {job}; times.append(perf_counter() - t)" for job in JOBS.values())
    script = "\n".join(["from time import perf_counter; times = []", *lines, "print(*times)"])
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    return list(map(float, done.stdout.splitlines()[-1].split()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(f"{'':16}{'first':>8}{'later':>8}")
        for name, first, later in zip(JOBS, seconds_in_turn(folder), seconds_in_turn(folder)):
            print(f"{name:16}{first:8.2f}{later:8.2f}")
