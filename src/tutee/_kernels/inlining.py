"""Functions that become part of the kernel that calls them.

Numba optimises every function, with all that it calls, and turns it into machine code. A helper
three calls deep would be compiled four times, although only the kernel's copy ever runs. Here
a helper stops at LLVM's intermediate form.
"""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import compiler
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import lower_builtin

from tutee._kernels.pipeline import OPTIONS, Library, Pipeline

Form: TypeAlias = Callable[..., Any]
"""A Python function that Numba can compile."""
Copies: TypeAlias = Literal["always", "if small", "never"]
"""When a call is replaced by a copy of the function's code."""


class _Fragment(Library):
    """Code that is only ever linked into other code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


class _Subroutine(_Fragment):
    """A fragment that stays a function of its own."""

    def add_ir_module(self, module: ir.Module) -> None:
        for function in module.functions:
            if not function.is_declaration and not function.linkage:
                function.attributes.add("noinline")
        super().add_ir_module(module)


@cache
def _compiled(form: Form, copies: Copies, *kinds: types.Type) -> compiler.CompileResult:
    flags, target = compiler.Flags(), cpu_target.target_context
    inner = {"nopython": True, "forceinline": copies == "always", "no_cpython_wrapper": True}
    cpu_target.options.parse_as_flags(flags, OPTIONS | inner)
    flags.no_compile = True
    kind = _Subroutine if copies == "never" else _Fragment
    library = kind(target.codegen(), form.__qualname__)
    return compiler.compile_extra(
        cpu_target.typing_context, target, form, kinds, None, flags, {}, library, Pipeline
    )


def _in_order(function: Form, given: Any, named: Any) -> list[types.Type]:
    """Return the type of each parameter, however its argument is passed."""
    signature = inspect.signature(function)
    passed = signature.bind(*given, **named).arguments
    return [
        passed[name] if name in passed else types.Omitted(parameter.default)
        for name, parameter in signature.parameters.items()
    ]


def define(
    operation: Callable[..., Any], choose: Callable[..., Form | None], *, copies: Copies = "always"
) -> types.Function:
    """Let compiled code call an operator or a Python function, and return Numba's type for that.

    Args:
        operation: what the caller names.
        choose: given the arguments' types, returns the function to compile in its place, or None
            if it has none for them.
        copies: when a call gets its own copy of the code.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        form = choose(*signature.args)
        result = _compiled(form, copies, *signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, values)

    @cache
    def signature_for(*kinds: types.Type) -> templates.Signature | None:
        if (form := choose(*kinds)) is None:
            return None
        lower_builtin(operation, *kinds)(emit)
        return _compiled(form, copies, *kinds).signature.replace(pysig=inspect.signature(form))

    class Call(templates.AbstractTemplate):
        key = operation

        def generic(self, given: Any, named: Any) -> templates.Signature | None:
            if inspect.isfunction(operation):
                given = _in_order(operation, given, named)
            return signature_for(*map(types.unliteral, given))

    kind = types.Function(Call)
    templates.infer_global(operation, kind)
    return kind
