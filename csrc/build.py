"""Describe the extension module `erasure._native` to cffi."""

from pathlib import Path

from cffi import FFI

CSRC = Path("csrc")

ffi = FFI()
ffi.cdef((CSRC / "api.h").read_text())
ffi.set_source(
    "erasure._native",
    '#include "core.h"',
    sources=sorted(map(str, CSRC.glob("*.c"))),
    depends=sorted(map(str, CSRC.glob("*.h"))),
    include_dirs=[str(CSRC)],
    define_macros=[("Py_LIMITED_API", "0x030A0000")],
    extra_compile_args=["-O2", "-fvisibility=hidden"],
    libraries=["dl"],
)
