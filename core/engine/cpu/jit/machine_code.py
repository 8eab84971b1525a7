"""Turns LLVM IR into machine code, and loads that so that it can be unloaded again.

llvmlite runs one call at a time, so any thread may use this.
"""

from functools import cache
from typing import Any

from llvmlite import binding

from gradloom.core.engine.cpu.jit.target import DESCRIPTION, IS_X86

ENTRY = "kernel"
"""The name of the function that is called."""


@cache
def _target() -> Any:
    return binding.Target.from_default_triple()


@cache
def _compiling_machine() -> Any:
    _, name, features = DESCRIPTION
    relocation = "static" if IS_X86 else "default"
    return _target().create_target_machine(name, features, reloc=relocation, jit=True)


def optimize(module: Any) -> None:
    """Runs LLVM's usual passes, which also vectorise plain loops."""
    options = binding.create_pipeline_tuning_options()
    options.speed_level, options.loop_vectorization, options.slp_vectorization = 3, True, False
    with binding.create_pass_builder(_compiling_machine(), options) as passes:
        passes.getModulePassManager().run(module, passes)


def emit_object(module: Any) -> bytes:
    machine = _compiling_machine()
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    return bytes(machine.emit_object(module))


def compile_ir(text: str) -> bytes:
    """An object file. No optimising pass runs, as those would take most of the time."""
    # A context of its own takes the module's types and constants with it when it goes.
    context = binding.create_context()
    with binding.parse_assembly(text, context) as module:
        return emit_object(module)


class MachineCode:
    """A loaded object file. Its address is valid for as long as it lives."""

    def __init__(self, object_file: bytes) -> None:
        self._object_file = object_file  # LLVM reads it in place
        machine = _target().create_target_machine(jit=True)
        # An engine starts with a module, and compiling even an empty one takes a millisecond.
        with binding.parse_assembly("") as empty:
            self._engine = binding.create_mcjit_compiler(empty, machine)
            self._engine.remove_module(empty)
        self._engine.add_object_file(binding.ObjectFileRef.from_data(object_file))
        self._engine.finalize_object()
        self.address: Any = self._engine.get_function_address(ENTRY)
        """An Address."""
