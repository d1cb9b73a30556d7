"""Compiled solvers and tree growers behind the estimators."""
