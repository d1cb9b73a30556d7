import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from radloom.models.classifiers import RidgeLogistic


@pytest.mark.parametrize(("n_rows", "n_columns", "C"), [(400, 300, 1.0), (300, 500, 0.01)])
def test_ridge_on_hundreds_of_rows_and_columns_equals_scikit_learn(n_rows, n_columns, C):
    random = np.random.default_rng(0)
    values = random.normal(size=(n_rows, n_columns // 10)).repeat(10, axis=1)
    values += random.normal(size=values.shape)
    labels = values[:, 0] + random.normal(size=n_rows) > 0
    reference = LogisticRegression(alpha=1 / C, solver="newton-cholesky", tol=1e-12).fit(values, labels)
    model = RidgeLogistic(C=C).fit(values, labels)
    np.testing.assert_allclose(model.predict_proba(values), reference.predict_proba(values), atol=1e-5)
