"""Types, errors and task running that every other layer stands on."""
