"""The scikit-learn estimators."""

import pytest
from sklearn.linear_model import ElasticNet
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from penreg import fit_matrix
from penreg.sklearn import PenregClassifier, PenregRegressor
from tests.support import close, simulate


@pytest.mark.filterwarnings("ignore:lambda.min is the last")
@parametrize_with_checks([PenregRegressor(), PenregClassifier(), PenregClassifier(nfolds=3)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_the_mean_scale_is_scikit_learns():
    x, y = simulate(50, 6)
    ours = PenregRegressor(alpha=0.3, lambda_=0.1, lambda_scale="mean", standardize=False).fit(x, y)
    close(ours.predict(x), ElasticNet(0.1, l1_ratio=0.3, tol=1e-12).fit(x, y).predict(x), 1e-6)


def test_lambda_is_chosen_by_cv():
    x, y = simulate(80, 6)
    chosen = PenregRegressor(s="lambda.min", nfolds=80).fit(x, y)
    close(chosen.predict(x), fit_matrix(x, y).cv(80).predict(x, "lambda.min"))


def test_in_a_pipeline_and_a_search(iris):
    pipeline = make_pipeline(StandardScaler(), PenregClassifier())
    search = GridSearchCV(pipeline, {"penregclassifier__lambda_": [0.01, 5.0]}, cv=3)
    search.fit(iris.iloc[:, :4], iris["Species"])
    assert search.best_params_ == {"penregclassifier__lambda_": 0.01}
    close(search.predict_proba(iris.iloc[:, :4]), search.best_estimator_[-1].model_.predict(type="response"))
