"""Numba's compiler, spared the work that it would otherwise repeat."""

import copy
import gc
from collections.abc import Callable
from functools import cache
from types import CodeType
from typing import Any

from llvmlite import binding
from numba import types
from numba.core import codegen, compiler, typed_passes, untyped_passes
from numba.core.compiler_machinery import PassManager, register_pass

from tutee._kernels.lowering import LeanLower

# Full fastmath would assume that NaN never occurs, and so hide divergence.
# Nothing takes the address of a kernel or helper, and its wrapper for C would be slow to compile.
OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}

_OBJECTS_BETWEEN_COLLECTIONS = 300_000  # at Python's usual 700 they take a tenth of the time


class Library(codegen.JITCodeLibrary):
    """Code that is optimised once, as a whole. Until then each function is only tidied."""

    def _optimize_functions(self, module: binding.ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_instruction_combine_pass()
        passes.run(module, self._codegen._pass_builder())


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "tutee_lowering"
    lowering_class = LeanLower


@cache
def _remembering(typing: Any) -> Any:
    """Return a typing context that seeks the signature of each call once, among dozens."""
    result = copy.copy(typing)
    found: dict[tuple[types.Type, ...], Any] = {}

    def resolve(function: Any, given: Any, named: Any) -> Any:
        if named or not isinstance(function, types.Function):
            return typing.resolve_function_type(function, given, named)
        if found.get(key := (function, *given)) is None:
            found[key] = typing.resolve_function_type(function, given, named)
        return found[key]

    result.resolve_function_type, result.resolve_setitem = resolve, cache(typing.resolve_setitem)
    return result


class Pipeline(compiler.CompilerBase):
    """Numba's passes for code without Python objects, with the parts above."""

    def compile_extra(self, function: Callable[..., Any]) -> compiler.CompileResult:
        usual = gc.get_threshold()
        gc.set_threshold(usual[0] and max(usual[0], _OBJECTS_BETWEEN_COLLECTIONS))
        try:
            return super().compile_extra(function)
        finally:
            gc.set_threshold(*usual)

    def define_pipelines(self) -> list[PassManager]:
        state = self.state
        state.typingctx = state.targetctx.typing_context = _remembering(state.typingctx)
        if state.library is None:
            state.library = Library(state.targetctx.codegen(), state.func_id.func_qualname)
            state.library.enable_object_caching()
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(state)
        skipped = set()
        if state.flags.forceinline:  # a helper has no arithmetic on whole arrays to fuse
            skipped.add(typed_passes.NopythonRewrites)
        if not any(isinstance(constant, CodeType) for constant in state.func_id.code.co_consts):
            skipped.add(untyped_passes.InlineClosureLikes)
        manager.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, purpose)
            for step, purpose in manager.passes
            if step not in skipped
        ]
        manager.finalize()
        return [manager]
