"""From programs to machine code for any target, on any machine, through llvmlite."""

from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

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
from karhunen._linalg.kernels.programs.linker import link
from karhunen._linalg.kernels.programs.program import BUILT, Program, Variant, with_checksum
from karhunen._linalg.kernels.targets import TARGETS, Target

_ATTRIBUTES = " ".join(
    [
        'nounwind "no-builtins" "no-jump-tables"="true"',  # The code refers to nothing else.
        '"prefer-vector-width"="512" "min-legal-vector-width"="512"',  # No vector is halved,
        "alignstack(64)",  # nor spilled across two pages.
        # Windows may overwrite what is beyond the stack's end, which it extends page by page.
        'noredzone "probe-stack"="inline-asm"',
        '"frame-pointer"="all"',  # Apple requires one.
    ]
)
PROGRAMS = {
    name: each
    for module in (panels, accumulate, multiply, sparse_loops, lookups, sharing, tridiagonal)
    for name, each in vars(module).items()
    if isinstance(each, Program)
}


def machine_code(program: Program, variant: Variant, target: Target) -> bytes:
    """Return code that starts with its entry, holds its constants, and runs from any page."""
    machine, module = optimised(program, variant, target)
    built = binding.ObjectFileRef.from_data(machine.emit_object(module))
    return link([(each.name() or b"", each.data()) for each in built.sections()])


def optimised(
    program: Program, variant: Variant, target: Target
) -> tuple[binding.TargetMachine, binding.ModuleRef]:
    """Return LLVM's generator for a target, and a program that is ready for it."""
    code, instructions = Code(program.count_arguments(variant), target), target.instructions
    program.describe(code, *variant, *code.arguments)
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    # Apple keeps register x18 for itself.
    features = ["neon", "reserve-x18"] * instructions.is_arm + [code.extension] * bool(
        code.extension
    )
    # Every system's code is made as Linux's, so that there is only one kind of object to link.
    family = binding.Target.from_triple(f"{instructions.architecture}-unknown-linux-gnu")
    machine = family.create_target_machine(
        instructions.level, ",".join(f"+{x}" for x in features), 2, "pic", codemodel="small"
    )
    text = code.finished().replace(")\n{", f") {_ATTRIBUTES}\n{{", 1)
    module = binding.parse_assembly(text, binding.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    tuning = binding.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_unrolling = False
    passes = binding.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return machine, module


def all_kernels() -> dict[str, tuple[str, Variant, Target]]:
    """Return the program, variant and target for the name of each file that the package holds."""
    return {
        each.file_name(variant, target): (name, variant, target)
        for name, each in PROGRAMS.items()
        for target in TARGETS
        for variant in each.variants(target.instructions)
    }


def build_all(folder: Path = BUILT) -> None:
    """Compile what is missing from the folder, and remove what older sources left there."""
    wanted = all_kernels()
    folder.mkdir(exist_ok=True)
    present = {path.name for path in folder.glob("*.kernel")}
    for name in present - wanted.keys():
        (folder / name).unlink()
    with ProcessPoolExecutor() as pool:
        started = {x: pool.submit(_compile_named, *wanted[x]) for x in wanted if x not in present}
        for name, future in started.items():
            (folder / name).write_bytes(with_checksum(name, future.result()))


def _compile_named(name: str, variant: Variant, target: Target) -> bytes:
    return machine_code(PROGRAMS[name], variant, target)
