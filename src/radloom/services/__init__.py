"""One module for each use case. The Python API and the command both call these."""
