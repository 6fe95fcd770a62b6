"""Compiles every kernel for every target while the package is built, so that users need no LLVM."""

import compileall
import importlib.util
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class KernelsHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # On a processor that has no kernels, the build does not ask for llvmlite.
        if importlib.util.find_spec("llvmlite"):
            sys.path.insert(0, str(Path(self.root, "src")))
            from karhunen._linalg.kernels.programs.compiler import build_all

            build_all()
        if version == "editable":  # pip compiles only what it copies.
            compileall.compile_dir(Path(self.root, "src"), quiet=1)
