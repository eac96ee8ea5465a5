"""A stand-in for `pyeclib.ec_iface`, for the three `isa_l_rs_*` types.

The exceptions, enums and constants are pyeclib's own, so existing `except` clauses keep working.
"""

from enum import Enum

from pyeclib import ec_iface
from pyeclib.ec_iface import (
    ALL_EC_TYPES,
    LIBERASURECODE_VERSION,
    PYECLIB_MAJOR,
    PYECLIB_MAX_DATA,
    PYECLIB_MAX_PARITY,
    PYECLIB_MINOR,
    PYECLIB_REV,
    PYECLIB_VERSION,
    ECBackendInitializationError,
    ECBackendInstanceInUse,
    ECBackendInstanceNotAvailable,
    ECBackendNotSupported,
    ECBadFragmentChecksum,
    ECDriverError,
    ECDriverErrorWithPosition,
    ECInsufficientFragments,
    ECInvalidFragmentMetadata,
    ECInvalidParameter,
    ECMethodNotImplemented,
    ECOutOfMemory,
    PyECLib_EC_Types,
    PyECLib_FRAGHDRCHKSUM_Types,
    PyECLibVersion,
    __version__,
)
from pyeclib.utils import create_instance, positive_int_value
from pyeclib_c import get_liberasurecode_version  # type: ignore[import-untyped]

from erasure.pyeclib._format import BACKENDS

__all__ = [
    "ALL_EC_TYPES",
    "LIBERASURECODE_VERSION",
    "PYECLIB_MAJOR",
    "PYECLIB_MAX_DATA",
    "PYECLIB_MAX_PARITY",
    "PYECLIB_MINOR",
    "PYECLIB_REV",
    "PYECLIB_VERSION",
    "VALID_EC_TYPES",
    "ECBackendInitializationError",
    "ECBackendInstanceInUse",
    "ECBackendInstanceNotAvailable",
    "ECBackendNotSupported",
    "ECBadFragmentChecksum",
    "ECDriver",
    "ECDriverError",
    "ECDriverErrorWithPosition",
    "ECInsufficientFragments",
    "ECInvalidFragmentMetadata",
    "ECInvalidParameter",
    "ECMethodNotImplemented",
    "ECOutOfMemory",
    "PyECLibVersion",
    "PyECLib_EC_Types",
    "PyECLib_FRAGHDRCHKSUM_Types",
    "__version__",
    "check_backend_available",
    "create_instance",
    "get_liberasurecode_version",
    "positive_int_value",
]

VALID_EC_TYPES = list(BACKENDS)

_OUR_BACKEND = "erasure.pyeclib._backend.Backend"


def check_backend_available(backend_name: str) -> bool:
    """Whether `ECDriver` supports this type. As in pyeclib, an unknown name is a KeyError."""
    if backend_name.startswith("flat_xor_hd"):
        return False
    return PyECLib_EC_Types[backend_name].name in BACKENDS


class ECDriver(ec_iface.ECDriver):
    """pyeclib's driver, with the work done by this package.

    The class also serves as a `library_import_str` for pyeclib's own driver, which passes `hd`
    (always m for these codes) and enum members in place of names.
    """

    def __init__(
        self,
        *,
        ec_type: str | PyECLib_EC_Types | None = None,
        library_import_str: str = _OUR_BACKEND,
        k: int,
        m: int,
        chksum_type: str | PyECLib_FRAGHDRCHKSUM_Types = "none",
        validate: bool = False,
        local_parity: int = 0,
        hd: int | None = None,
    ) -> None:
        if not ec_type and library_import_str == _OUR_BACKEND:
            raise ECDriverError(
                "Invalid Argument: either ec_type or library_import_str must be provided"
            )
        super().__init__(
            ec_type=ec_type.name if isinstance(ec_type, Enum) else ec_type,
            library_import_str=library_import_str,
            k=k,
            m=m,
            chksum_type=chksum_type.name if isinstance(chksum_type, Enum) else chksum_type,
            validate=validate,
            local_parity=local_parity,
        )
