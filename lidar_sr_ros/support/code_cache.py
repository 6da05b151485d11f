"""Where compiled loops are kept between runs. Whatever is wrong with a file, it is compiled again.

Numba's own cache looks only at the file of the function itself, fails without a folder to write in,
and trusts what it reads. So each file here is named after all the source that its function's module
imports, and begins with a checksum.
"""

import hashlib
import os
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite.binding import parse_bitcode
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.environment import Environment
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from lidar_sr_ros.support.files import staged, user_cache

_PACKAGE = Path(__file__).resolve().parents[1]
_IMPORT = re.compile(rb"^from lidar_sr_ros([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def folders() -> list[Path]:
    """Return the folders to read from. The first that can be written gets what is compiled.

    That of a virtual environment serves every user of it, also one who may only read there.
    """
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, _PACKAGE.name)]
    installed = [Path(sys.prefix, "var/cache", _PACKAGE.name)] * (sys.prefix != sys.base_prefix)
    return installed + [each / "code" for each in [user_cache()] if each]


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@cache
def _source(module: str) -> tuple[str, list[str]]:
    """Return the digest of a module of this package, and the modules that it may import."""
    path = _PACKAGE.joinpath(*module.split(".")).with_suffix(".py")
    if not path.is_file():
        return "", []
    text = path.read_bytes()
    imported = []
    for parent, names in _IMPORT.findall(text):
        imported += [parent, *(parent + b"." + name for name in re.findall(rb"\w+", names))]
    return _digest(text), [each.decode().lstrip(".") for each in imported if each]


@cache
def _sources(module: str) -> str:
    """Return one digest of a module and of all that it imports, however indirectly."""
    reached = [module]
    for each in reached:
        reached += sorted(set(_source(each)[1]).difference(reached))
    return _digest([_source(each)[0] for each in reached])


def _without_module(environment: Environment) -> Environment:
    """Return a callee's environment without its module's globals, which only object mode reads.

    Loading it would otherwise import much of Numba's compiler, and SciPy's BLAS.
    """
    bare = Environment({"__name__": "builtins"})
    bare.consts[:] = environment.consts
    bare.env_name = environment.env_name
    return bare


def _packed(result: CompileResult) -> bytes:
    *parts, environments = result._reduce()
    payload: bytes = dumps((*parts, tuple(map(_without_module, environments))))
    return payload


def _rebuilt(target_context: Any, payload: bytes) -> Any:
    """Load a function's code. Its LLVM module, which only a caller's compilation reads, stays packed.

    Numba would keep all those modules parsed, in 20 MB.
    """
    parts = pickle.loads(payload)
    _, _, (_, bitcode) = parts[0]
    result = CompileResult._rebuild(target_context, *parts)
    result.library._shared_module = None
    result.library._get_module_for_linking = partial(parse_bitcode, bitcode)
    return result


class CodeCache(NullCache):  # type: ignore[misc]
    """One function's cache, as Numba's dispatcher uses it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        module = function.__module__.removeprefix(f"{_PACKAGE.name}.")
        self._name = f"{module}.{function.__qualname__}"
        self._source = _sources(module)  # now, since an upgrade may replace the files under us

    def _prefix(self, signature: Any, codegen: Any) -> str:
        """Return the start of a file's name, which is the same for every version of the source."""
        libraries = sys.version, numba.__version__, llvmlite.__version__, np.__version__
        options = numba.config.BOUNDSCHECK, int(numba.config.OPT)
        return f"{self._name}-{_digest(signature, codegen.magic_tuple(), libraries, options)}-"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Return the code for these types of arguments, or None if no folder has it whole."""
        rtsys.initialize(target_context)  # which is all that loaded code needs of the compiler
        name = self._prefix(sig, target_context.codegen()) + self._source
        for folder in folders():
            with suppress(OSError):
                data = (folder / name).read_bytes()
                checksum, payload = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
                if hashlib.sha256(payload).digest() == checksum:
                    return _rebuilt(target_context, payload)
        return None

    def save_overload(self, sig: Any, cres: CompileResult) -> None:
        """Keep the code in place of any older version of it, if some folder has room."""
        if cres.library.has_dynamic_globals:  # it holds addresses of this process
            return
        prefix = self._prefix(sig, cres.codegen)
        payload = _packed(cres)
        for folder in folders():
            with suppress(OSError):
                for older in folder.glob(f"{prefix}*"):
                    older.unlink(missing_ok=True)
                with staged(folder / (prefix + self._source)) as draft:
                    draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                return
