"""Converting the exceptions that libraries raise for a corrupt file into `RadloomError`."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from radloom.core.errors import RadloomError, RadloomWarning


@contextmanager
def translate_read_errors(path: object) -> Iterator[None]:
    """Name `path` in any failure, and suppress the libraries' warnings about its header."""
    try:
        with warnings.catch_warnings(), np.errstate(divide="raise", over="raise", invalid="raise"):
            warnings.filterwarnings("ignore", module="pydicom|openpyxl|nibabel")
            yield
    except RadloomError, RadloomWarning:
        raise
    except MemoryError:
        raise RadloomError(
            f"Memory ran out on {path}. Try fewer jobs. If the file is small, it is damaged: export it again."
        ) from None
    except PermissionError as error:
        raise RadloomError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
    except Exception as error:  # The readers report a damaged file through many unrelated types.
        reason = (str(error).strip().splitlines() or [type(error).__name__])[-1].rstrip(".")
        raise RadloomError(
            f"Cannot read {path}: {reason:.200}. It may be damaged or incomplete: copy or export it again."
        ) from error
