"""scikit-learn's own checks of an estimator."""

import warnings

from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator


def run_checks(estimator, expected_failures=None):
    """Run them all. `expected_failures` maps a check's name to the reason, and each must fail."""
    expected = expected_failures or {}
    with warnings.catch_warnings():
        # The checks feed tiny, odd data, and say that we do not inherit from BaseEstimator.
        warnings.simplefilter("ignore")
        results = check_estimator(
            estimator, expected_failed_checks=expected, on_fail=None, on_skip=None
        )
        if "check_dataframe_column_names_consistency" not in expected:
            check_dataframe_column_names_consistency(type(estimator).__name__, estimator)
    failed = [f"{r['check_name']}: {r['exception']!r}" for r in results if r["status"] == "failed"]
    assert not failed, "\n".join(failed)
    assert any(r["status"] == "passed" for r in results)
    ran = {r["check_name"] for r in results if r["expected_to_fail"]}
    assert ran == {r["check_name"] for r in results if r["status"] == "xfail"}
