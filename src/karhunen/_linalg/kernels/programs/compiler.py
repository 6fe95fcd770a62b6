"""From programs to machine code that runs wherever it is put, through llvmlite."""

import re
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from llvmlite import binding

from karhunen._linalg.kernels.programs import (
    accumulate,
    lookups,
    multiply,
    panels,
    sharing,
    sparse_loops,
    tridiagonal,
)
from karhunen._linalg.kernels.programs.code import Code
from karhunen._linalg.kernels.programs.program import BUILT, LEVELS, Program, Variant, with_checksum

# With these, LLVM calls no library, halves no vector, and spills none across two pages.
_ATTRIBUTES = (
    'nounwind alignstack(64) "no-builtins" '
    '"prefer-vector-width"="512" "min-legal-vector-width"="512"'
)
_CONSTANTS = re.compile(r"^\s*\.section\s+\.rodata.*$", re.MULTILINE)
PROGRAMS = [
    each
    for module in (panels, accumulate, multiply, sparse_loops, lookups, sharing, tridiagonal)
    for each in vars(module).values()
    if isinstance(each, Program)
]


def machine_code(program: Program, variant: Variant, vector_bytes: int) -> bytes:
    """Return code that starts with its entry and holds its constants, and so needs no linker."""
    code = Code(program.n_arguments, vector_bytes)
    program.describe(code, *variant, *code.arguments)
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    binding.initialize_native_asmparser()
    machine = binding.Target.from_triple("x86_64-unknown-linux-gnu").create_target_machine(
        LEVELS[vector_bytes], ",".join(sorted(code.features)), opt=2, reloc="pic", codemodel="small"
    )
    module = _parsed(code.finished().replace(")\n{", f") {_ATTRIBUTES}\n{{", 1), machine)
    tuning = binding.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_unrolling = False
    passes = binding.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    # The assembler itself resolves references within a section, so the constants join the code's.
    lines = _CONSTANTS.sub(".text 1", machine.emit_assembly(module)).replace('"', r"\22")
    joined = _parsed("\n".join(f'module asm "{line}"' for line in lines.splitlines()), machine)
    built = binding.ObjectFileRef.from_data(content := machine.emit_object(joined))
    sections = {each.name(): each.data() for each in built.sections() if each.is_text()}
    if b".rela.text" in content:
        raise LookupError(f"{program.describe.__name__} refers to something outside itself")
    return bytes(sections[b".text"])


def _parsed(text: str, machine: Any) -> Any:
    module = binding.parse_assembly(text, binding.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    return module


def build_all(folder: Path = BUILT) -> None:
    """Compile what is missing from the folder, and remove what older sources left there."""
    wanted = {
        each.file_name(variant, level): partial(machine_code, each, variant, level)
        for each in PROGRAMS
        for variant, level in product(each.variants, LEVELS)
    }
    folder.mkdir(exist_ok=True)
    present = {path.name for path in folder.glob("*.kernel")}
    for name in present - wanted.keys():
        (folder / name).unlink()
    for name in wanted.keys() - present:
        (folder / name).write_bytes(with_checksum(name, wanted[name]()))
