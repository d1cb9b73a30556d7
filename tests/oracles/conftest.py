import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """These tests run only on request, in an environment made for them, so a skip is a failure."""
    report = yield
    if report.skipped:
        report.outcome = "failed"
    return report
