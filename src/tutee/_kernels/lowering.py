"""Shorter LLVM code for what kernels mostly do: index arrays, pass on views, and do arithmetic.

The time that compiling takes is in proportion to the instructions that Numba first writes, and
LLVM then removes nine in ten of those. The meaning of the code is that of Numba's own `Lower`,
except that a negative index counts from the end only in an array of plain numbers, not of lanes.
"""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, reduce
from typing import Any

from llvmlite.ir import MDValue
from numba import types
from numba.core import analysis, cgutils, ir
from numba.core.lowering import Lower

VIEWS: set[Any] = set()
"""The functions whose result holds only views of their arguments."""


class _NoCounts:
    """Stands in for Numba's runtime where references need no counting."""

    def incref(self, builder: Any, kind: types.Type, value: Any) -> None:
        pass

    decref = incref


@cache
def _has_references(model: Any) -> bool:
    return model.contains_nrt_meminfo()


def _members(index: types.Type) -> tuple[types.Type, ...]:
    return tuple(index) if isinstance(index, types.BaseTuple) else (index,)


class LeanLower(Lower):
    """Writes one function's LLVM code."""

    context: Any

    def init(self) -> None:
        super().init()
        self._viewing = self.context.subtarget(enable_nrt=False)
        self._viewing.nrt = _NoCounts()
        self._uncounted = self._find_uncounted()
        self._loops = analysis.compute_cfg_from_blocks(self.func_ir.blocks).loops().values()

    def lower_function_body(self) -> Any:
        """Loops of unknown length are not unrolled: most are short, and all that code is slow."""
        self._last_jumps: dict[ir.Block, Any] = {}
        entry = super().lower_function_body()
        hint = self.module.add_metadata(["llvm.loop.unroll.runtime.disable"])
        for loop in self._loops:
            name = MDValue(self.module, (), name=str(len(self.module.metadata)))
            name.operands = name, hint
            for block in (self.blocks[label] for label in loop.body):
                if loop.header in block.terminator.get_targets():
                    self._last_jumps[block].set_metadata("llvm.loop", name)
        return entry

    def post_block(self, block: ir.Block) -> None:
        super().post_block(block)
        self._last_jumps[block] = self.builder.block.terminator

    def _holds_memory(self, name: str) -> bool:
        return _has_references(self.context.data_model_manager[self.typeof(name)])

    def _viewed(self, value: Any) -> list[ir.Var] | None:
        """Return the variables of which a value is only a view; None if it may be more."""
        if isinstance(value, ir.Arg):
            return []
        if isinstance(value, ir.Var):
            return [value]
        operation = value.op if isinstance(value, ir.Expr) else None
        if operation in ("getattr", "static_getitem", "getitem", "exhaust_iter"):
            whole = self.typeof(value.value.name)
            if isinstance(whole, types.BaseTuple):
                return [value.value]
            if isinstance(whole, types.Array) and operation.endswith("getitem"):
                index = value.index if operation == "getitem" else value.index_var
                members = _members(self.typeof(index.name)) if index else (None,)
                if all(isinstance(member, types.Integer | types.SliceType) for member in members):
                    return [value.value]
        if operation == "call":
            called = self.typeof(value.func.name)
            if isinstance(called, types.NamedTupleClass) or (
                isinstance(called, types.Function) and called.typing_key in VIEWS
            ):
                return value.list_vars()
        return value.items if operation == "build_tuple" else None

    def _find_uncounted(self) -> set[str]:
        """Return the variables that hold no memory, or only what the caller keeps alive."""
        assignments = [
            (line.target.name, line.value)
            for block in self.blocks.values()
            for line in block.find_insts(ir.Assign)
        ]
        sources = [
            (name, self._viewed(value)) for name, value in assignments if self._holds_memory(name)
        ]
        uncounted = {name for name, _ in assignments}
        while counted := {
            name
            for name, viewed in sources
            if name in uncounted
            and (viewed is None or any(each.name not in uncounted for each in viewed))
        }:
            uncounted -= counted
        return uncounted

    @contextmanager
    def _without_counts(self) -> Iterator[None]:
        usual = self.context
        self.context = self._viewing
        try:
            yield
        finally:
            self.context = usual

    def lower_assign(self, kind: types.Type, line: ir.Assign) -> Any:
        if line.target.name in self._uncounted and self._holds_memory(line.target.name):
            with self._without_counts():
                return super().lower_assign(kind, line)
        return super().lower_assign(kind, line)

    def storevar(self, value: Any, name: str, argidx: int | None = None) -> None:
        if name in self._uncounted and name not in self._singly_assigned_vars:
            self.builder.store(value, self.getvar(name))
        else:
            super().storevar(value, name, argidx)

    def delvar(self, name: str) -> None:
        if name not in self._uncounted:
            super().delvar(name)

    def _field(self, array: ir.Var, name: str, *within: int) -> Any:
        place = self.context.data_model_manager[self.typeof(array.name)].get_field_position(name)
        return self.builder.extract_value(self.loadvar(array.name), [place, *within])

    def _integers(self, array: ir.Var, index: ir.Var) -> int:
        """Return how many axes of a C array an index fixes; 0 unless it is made of integers."""
        whole, members = self.typeof(array.name), _members(self.typeof(index.name))
        simple = isinstance(whole, types.Array) and whole.layout == "C"
        if simple and not self.context.enable_boundscheck:
            return len(members) * all(types.unliteral(member) == types.intp for member in members)
        return 0

    def _address(self, array: ir.Var, index: ir.Var) -> Any:
        """Return the address of the first element that such an index selects."""
        builder, whole, given = self.builder, self.typeof(array.name), self.loadvar(index.name)
        several = isinstance(self.typeof(index.name), types.BaseTuple)
        places = list(cgutils.unpack_tuple(builder, given)) if several else [given]
        if isinstance(whole.dtype, types.Number | types.Boolean):
            for axis, place in enumerate(places):
                from_end = builder.add(place, self._field(array, "shape", axis))
                negative = builder.icmp_signed("<", place, place.type(0))
                places[axis] = builder.select(negative, from_end, place)
        offset = places[0]
        for axis in range(1, whole.ndim):
            offset = builder.mul(offset, self._field(array, "shape", axis))
            offset = builder.add(offset, places[axis]) if axis < len(places) else offset
        return builder.gep(self._field(array, "data"), [offset])

    def _inner_view(self, array: ir.Var, index: ir.Var, kind: types.Array) -> Any:
        """Return the view of an array's last axes that such an index selects."""
        builder, model = self.builder, self.context.data_model_manager[kind]
        view, outer = model.get_value_type()(None), self.typeof(array.name).ndim - kind.ndim
        fields = {name: self._field(array, name) for name in ("meminfo", "itemsize")}
        shape = [self._field(array, "shape", outer + axis) for axis in range(kind.ndim)]
        fields |= {"data": self._address(array, index), "nitems": reduce(builder.mul, shape)}
        for name, value in fields.items():
            view = builder.insert_value(view, value, model.get_field_position(name))
        for axis, length in enumerate(shape):
            stride = self._field(array, "strides", outer + axis)
            view = builder.insert_value(view, length, [model.get_field_position("shape"), axis])
            view = builder.insert_value(view, stride, [model.get_field_position("strides"), axis])
        self.incref(kind, view)
        return view

    def lower_getitem(
        self, kind: types.Type, expression: ir.Expr, array: ir.Var, index: ir.Var, signature: Any
    ) -> Any:
        if not (axes := self._integers(array, index)):
            return super().lower_getitem(kind, expression, array, index, signature)
        whole, part = self.typeof(array.name), signature.return_type
        if axes < whole.ndim:
            value = self._inner_view(array, index, part)
        else:
            address = self._address(array, index)
            value = self.context.unpack_value(self.builder, part, address, _alignment(whole))
        return self.context.cast(self.builder, value, part, kind)

    def lower_setitem(self, array: ir.Var, index: ir.Var, value: ir.Var, signature: Any) -> None:
        whole, axes = self.typeof(array.name), self._integers(array, index)
        if not axes or axes < whole.ndim:
            super().lower_setitem(array, index, value, signature)
            return
        given, address = self._cast_var(value, whole.dtype), self._address(array, index)
        self.context.pack_value(self.builder, whole.dtype, given, address, _alignment(whole))

    def lower_binop(self, kind: types.Type, expression: ir.Expr, operation: Any) -> Any:
        """Only a power has special code for a constant operand, which Numba seeks at length."""
        if operation in (operator.pow, operator.ipow, operator.is_, operator.is_not):
            return super().lower_binop(kind, expression, operation)
        typing, signature = self.context.typing_context, self.fndesc.calltypes[expression]
        function = typing.resolve_value_type(operation)
        emit = self.context.get_function(
            function, typing.resolve_function_type(function, signature.args, {})
        )
        operands = map(self._cast_var, (expression.lhs, expression.rhs), signature.args)
        result = emit(self.builder, tuple(operands))
        return self.context.cast(self.builder, result, signature.return_type, kind)

    def lower_expr(self, kind: types.Type, expression: ir.Expr) -> Any:
        asks_shape = expression.op == "getattr" and expression.attr == "shape"
        if asks_shape and isinstance(self.typeof(expression.value.name), types.Array):
            return self._field(expression.value, "shape")
        return super().lower_expr(kind, expression)


def _alignment(array: types.Array) -> int | None:
    return None if array.aligned else 1
