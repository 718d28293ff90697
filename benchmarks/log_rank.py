"""How often the log-rank test of held-out risk groups rejects on pure noise. Run `python -m benchmarks.log_rank`."""

import numpy as np

import penreg
from penreg.validation.risk_groups import log_rank, risk_groups

SAMPLES, ROWS = 1000, 150
DESIGNS = {  # columns, lambda and the split
    "10 columns, 5 folds": (10, 0.03, {"nfolds": 5}),
    "3 columns, 10 folds": (3, 0.0, {"nfolds": 10}),
    "10 columns, one hold-out of half": (10, 0.03, {"holdout": 0.5}),
}

if __name__ == "__main__":
    for name, (columns, lambda_, split) in DESIGNS.items():
        random, rejected = np.random.default_rng(0), np.zeros(2, int)
        for _ in range(SAMPLES):
            x = random.standard_normal((ROWS, columns))
            y = np.column_stack([random.exponential(size=ROWS), random.random(ROWS) < 0.7])
            found = penreg.fit_matrix(x, y, "cox", lambda_=lambda_).validate(**split)._held_out("The test")
            test = log_rank(found.loss, risk_groups(found.eta[0], 3), None)
            rejected += np.array([test.p_value("nfolds" in split), test.p_value(False)]) < 0.05
        print(f"{name}: {rejected[0]} of {SAMPLES:,} rejected at the 5% level, and {rejected[1]} by survdiff's p-value")
