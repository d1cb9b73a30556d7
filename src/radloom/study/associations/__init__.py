"""Tests of every feature against every gene or other variable."""
