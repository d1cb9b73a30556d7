import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from radloom.models.classifiers.linear import LassoLogistic, LinearSvm, Logistic


@pytest.fixture(params=range(3))
def problem(request):
    random = np.random.default_rng(request.param)
    values = random.normal(size=(150, 6)) * random.uniform(0.5, 2, 6) + 1
    return values, (values[:, 0] - values[:, 1] + random.normal(size=150) > 0).astype(int)


def test_logistic_regression_equals_the_librarys(problem):
    reference = LogisticRegression(alpha=0, tol=1e-10, max_iter=1000).fit(*problem)
    np.testing.assert_allclose(Logistic().fit(*problem).coef_, reference.coef_, rtol=0.01, atol=1e-3)


def test_the_lasso_meets_the_conditions_for_an_optimum(problem):
    values, labels = problem
    fitted = LassoLogistic(C=0.1).fit(*problem)
    slopes = 0.1 * (labels - fitted.predict_proba(values)[:, 1]) @ values
    is_nonzero = fitted.coef_[0] != 0
    assert 0 < is_nonzero.sum() < 6
    np.testing.assert_allclose(slopes[is_nonzero], np.sign(fitted.coef_[0, is_nonzero]), atol=0.01)
    assert (np.abs(slopes[~is_nonzero]) <= 1).all()


def test_the_linear_svm_points_as_libsvms_does(problem):
    actual = LinearSvm().fit(*problem).coef_[0]
    reference = SVC(kernel="linear").fit(*problem).coef_[0]
    assert actual @ reference / np.linalg.norm(actual) / np.linalg.norm(reference) > 0.999
