"""Radloom: from scans to IBSI-standard features, a validated model and a report."""

import lazy_loader

__version__ = "0.1.0"

# The names of __init__.pyi load on first use, so that `import radloom` and `radloom --help` stay quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
