"""How often the log-rank test of held-out risk groups rejects on pure noise. Run `python -m benchmarks.log_rank`."""

import numpy as np

import penreg
from penreg.validation.risk_groups import log_rank, risk_groups

SAMPLES, ROWS, COLUMNS = 1000, 150, 10
SPLITS = {"5 folds": {"nfolds": 5}, "One hold-out of half": {"holdout": 0.5}}

if __name__ == "__main__":
    random, rejected = np.random.default_rng(0), dict.fromkeys(SPLITS, 0)
    for _ in range(SAMPLES):
        x = random.standard_normal((ROWS, COLUMNS))
        y = np.column_stack([random.exponential(size=ROWS), random.random(ROWS) < 0.7])
        fit = penreg.fit_matrix(x, y, "cox", lambda_=0.03)
        for name, split in SPLITS.items():
            found = fit.validate(**split)._held_out("The test")
            rejected[name] += log_rank(found.loss, risk_groups(found.eta[0], 3), None).p_value < 0.05
    for name, count in rejected.items():
        print(f"{name}: {count} of {SAMPLES:,} rejected at the 5% level")
