"""Time one Python solver on one problem, in a process of its own: contender.py FOLDER SOLVER JOB.

Each solver is a function that returns its job, and how to read (lambdas, intercepts, coefs) from the result.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from cases import FORMULAS, HUBER_C, Case, column_mean, column_sd, make_table
from meters import best_time, peak_memory

ABSENT, UNSUITED = 3, 4  # exit codes


def standardised(x):
    mean, sd = column_mean(x), column_sd(x)
    sd[sd == 0] = 1
    return (sp.csc_matrix(x.multiply(1 / sd)) if sp.issparse(x) else np.asfortranarray((x - mean) / sd), mean, sd)


def penreg(case, x, y, lambdas, folds):
    from penreg import fit_matrix, penglm

    model = {"loss": "huber", "huber_c": HUBER_C} if case.family == "huber" else {"family": case.family}
    if case.group > 1:
        model |= {"penalty": "group", "terms": np.arange(case.p) // case.group}
    table = make_table(case) if case.table else None

    def job():
        if case.table:
            fit = penglm(FORMULAS[case.table], table, case.family, nlambda=100)
        else:
            fit = fit_matrix(x, y, alpha=case.alpha, nlambda=100, **model)
        return fit if folds is None else fit.cv(foldid=folds)

    def read(fit):
        values = fit.coef().to_numpy().reshape(x.shape[1] + (case.family != "cox"), len(fit.lambdas), -1)
        return fit.lambdas, values[0] * (case.family != "cox"), values[-x.shape[1] :]

    return job, read


def adelie(case, x, y, lambdas, folds, **tolerances):
    import adelie as ad

    # Its multinomial lasso selects a column for all classes at once, which is another objective.
    if case.family in ("huber", "multinomial") or case.table:
        sys.exit(UNSUITED)
    settings = {"alpha": case.alpha, "progress_bar": False, "intercept": case.family != "cox", **tolerances}
    if case.group > 1:
        settings["groups"] = np.arange(0, case.p, case.group)

    def job():
        z, mean, sd = standardised(x)
        z = ad.matrix.sparse(z) if sp.issparse(x) else z
        if case.family == "cox":
            loss = ad.glm.cox(np.zeros(len(y)), y[:, 0].copy(), y[:, 1].copy())
        else:
            loss = getattr(ad.glm, case.family)(y)
        state = ad.grpnet(z, loss, lmda_path=lambdas, early_exit=False, **settings)
        if folds is not None:
            grid = {"min_ratio": lambdas[-1] / lambdas[0], "lmda_path_size": len(lambdas)}
            ad.cv_grpnet(z, loss, n_folds=10, seed=0, **grid, **settings)
        return state, mean * (not sp.issparse(x)), sd

    def read(result):
        state, mean, sd = result
        coefs = state.betas.toarray().T / sd[:, None]
        return np.asarray(state.lmdas), (state.intercepts - mean @ coefs)[:, None], coefs[..., None]

    return job, read


def adelie_tight(case, *problem):
    """Its tolerances are on squared changes, so these bring its violation near ours."""
    return adelie(case, *problem, tol=1e-16, irls_tol=1e-16, newton_tol=1e-14, max_iters=10**8)


def sklearn(case, x, y, lambdas, folds):
    from sklearn import linear_model as lm
    from sklearn.model_selection import PredefinedSplit

    if case.family not in ("gaussian", "binomial", "multinomial") or case.group > 1 or case.table:
        sys.exit(UNSUITED)

    def path(x, y):
        z, mean, sd = standardised(x)
        if case.family != "gaussian":
            model, coefs, intercepts = (lm.LogisticRegression(l1_ratio=1, solver="saga", warm_start=True), [], [])
            for each in lambdas:
                model.set_params(C=1 / (len(y) * each)).fit(z, y)
                coefs.append(model.coef_.T / sd[:, None])
                intercepts.append(model.intercept_ - mean @ coefs[-1])
            return lambdas, np.array(intercepts), np.stack(coefs, axis=1)
        if case.alpha == 0:
            copies = np.tile(y[:, None] - y.mean(), len(lambdas))
            coefs = lm.ridge_regression(z, copies, len(y) * lambdas, solver="svd").T
        else:
            centring = {"X_offset": mean / sd, "X_scale": np.ones(len(sd))} if sp.issparse(x) else {}
            coefs = lm.enet_path(z, y - y.mean(), l1_ratio=case.alpha, alphas=lambdas, **centring)[1]
        coefs = coefs / sd[:, None]
        return lambdas, (y.mean() - mean @ coefs)[:, None], coefs[..., None]

    def job():
        for train, test in [] if folds is None else PredefinedSplit(folds).split():
            coefs = path(x[train], y[train])[2]
            x[test] @ coefs.reshape(len(coefs), -1)
        return path(x, y)

    return job, lambda result: result


SOLVERS = {"penreg": penreg, "adelie": adelie, "adelie-tight": adelie_tight, "sklearn": sklearn}


def main(folder, solver, task):
    warnings.simplefilter("ignore")
    case = Case(**json.loads((folder / "case.json").read_text()))
    x, y = (sp.load_npz(folder / "x.npz") if case.density < 1 else np.load(folder / "x.npy"), np.load(folder / "y.npy"))
    lambdas = None if solver == "penreg" else np.fromfile(folder / "lambdas.bin")
    folds = np.arange(len(y)) % 10 if task == "cv" else None
    try:
        job, read = SOLVERS[solver](case, x, y, lambdas, folds)
    except ImportError:
        sys.exit(ABSENT)
    seconds, result = best_time(job)
    found = {"seconds": seconds}
    if task == "path":
        found |= dict(zip(("lambdas", "intercepts", "coefs"), read(result)))
        found["peak"] = peak_memory(job) if seconds < 5 else np.nan
    np.savez(folder / f"{solver}-{task}.npz", **found)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
