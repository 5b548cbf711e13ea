"""Compile a kernel with Numba into object code that needs nothing of Numba's to run.

The entry point is `int64 entry(slots, arguments, count)`. It rebuilds the kernel's arguments
from `slots`, which `jit._flatten` filled.
"""

import inspect
from collections.abc import Iterator
from functools import cache
from itertools import count
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import extending, types

from smoothgram.jit import codegen, machine_code
from smoothgram.jit.codegen import INT64
from smoothgram.jit.kernel import FAILED, INTEGER, REAL, Compiled

# No fast-math: minus infinity is a log-probability, and every machine must round alike.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
# Words after an ndarray's object header, as NumPy's ABI fixes them. `array.ctypes` is slow.
_ARRAY_DATA, _ARRAY_SHAPE = 0, 2


@cache
def numba_type(compiled: Compiled) -> Any:
    if compiled.how == "intrinsic":
        emitter = getattr(codegen, compiled.function.__name__)
        return _global_type(extending.intrinsic(prefer_literal=True)(emitter))
    return types.Dispatcher(_dispatcher(compiled))


def _global_type(value: Any) -> Any:
    context = numba.core.registry.cpu_target.typing_context
    context.refresh()
    return context.resolve_value_type(value)


@cache
def _dispatcher(compiled: Compiled) -> Any:
    function = compiled.function
    for name in function.__code__.co_names:
        _declare_methods(function.__globals__.get(name))
    inline = compiled.how == "inline"
    return numba.njit(no_cpython_wrapper=True, forceinline=inline, **_OPTIONS)(function)


def _declare_methods(named_tuple: Any) -> None:
    if isinstance(named_tuple, type):
        for name, member in vars(named_tuple).items():
            if isinstance(member, Compiled):
                _declare_method(named_tuple, name, member)


@cache
def _declare_method(named_tuple: type, name: str, method: Compiled) -> None:
    """Let kernels call `value.name(...)` on this NamedTuple."""
    _methods(name, method.function.__code__.co_argcount)[named_tuple] = method
    _dispatcher(method)


@cache
def _methods(name: str, arity: int) -> dict[type, Compiled]:
    """The classes that have this method. One name always takes the same number of arguments."""
    by_class: dict[type, Compiled] = {}

    def choose(self: Any, *arguments: Any) -> Any:
        method = by_class.get(self.instance_class)
        return method and method.function

    positional = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(f"argument{index}", positional) for index in range(arity)]
    choose.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    options = {**_OPTIONS, "forceinline": True}
    declare = extending.overload_method(
        types.BaseNamedTuple, name, strict=False, jit_options=options
    )
    declare(choose)
    return by_class


def _argument_type(described: Any) -> Any:
    if described in (INTEGER, REAL):
        return types.int64 if described == INTEGER else types.float64
    head, *rest = described
    if isinstance(head, np.dtype):
        return types.Array(numba.from_dtype(head), rest[0], "C")
    _declare_methods(head)
    return types.BaseTuple.from_types([_argument_type(field) for field in rest], head)


def _word_at(builder: Any, address: Any, index: int) -> Any:
    return builder.load(builder.gep(builder.inttoptr(address, INT64.as_pointer()), [INT64(index)]))


def _unflatten(context: Any, builder: Any, kind: Any, slots: Iterator[Any]) -> Any:
    if isinstance(kind, types.Array):
        header = builder.add(next(slots), INT64(object.__basicsize__))
        lengths = _word_at(builder, header, _ARRAY_SHAPE)
        shape = [_word_at(builder, lengths, axis) for axis in range(kind.ndim)]
        address = _word_at(builder, header, _ARRAY_DATA)
        return codegen.array_over(context, builder, kind, address, shape)
    if isinstance(kind, types.BaseTuple):
        fields = [_unflatten(context, builder, field, slots) for field in kind]
        return context.make_tuple(builder, kind, fields)
    return builder.bitcast(next(slots), context.get_value_type(kind))


def compile_entry(compiled: Compiled, described: Any, symbol: str, builtin: bool) -> bytes:
    kinds = [_argument_type(argument) for argument in described]
    addresses = types.Array(types.int64, 1, "C")
    signature = (*kinds, addresses) if builtin else tuple(kinds)
    dispatcher = _dispatcher(compiled)
    dispatcher.compile(signature)
    result = dispatcher.overloads[signature]
    context = result.target_context

    module = context.create_module(symbol)
    entry = ir.Function(module, ir.FunctionType(INT64, [INT64] * 3), symbol)
    builder = ir.IRBuilder(entry.append_basic_block())
    first, arguments, argument_count = entry.args
    if builtin:
        first = codegen.call(builder, "PyBytes_AsString", INT64, first)
    slots = (_word_at(builder, first, index) for index in count())
    values = [_unflatten(context, builder, kind, slots) for kind in kinds]
    if builtin:
        values.append(codegen.array_over(context, builder, addresses, arguments, [argument_count]))
    returns = result.signature.return_type
    callee = context.declare_function(module, result.fndesc)
    status, value = context.call_conv.call_function(builder, callee, returns, signature, values)
    if returns == types.none:
        value = INT64(0)
    elif isinstance(returns, types.Integer | types.Boolean):
        value = context.cast(builder, value, returns, types.int64)
    else:
        raise TypeError(f"{compiled.function.__name__} returns {returns}, not an integer")
    builder.ret(builder.select(status.is_error, INT64(0 if builtin else FAILED), value))
    return _object_code(str(module), dispatcher.inspect_llvm(signature), symbol)


def _object_code(entry_source: str, kernel_source: str, symbol: str) -> bytes:
    module = binding.parse_assembly(entry_source)
    module.link_in(binding.parse_assembly(kernel_source))
    for value in [*module.functions, *module.global_variables]:
        if value.is_declaration:
            if value.name.lower().startswith(("numba", "nrt_")):
                raise TypeError(f"a kernel needs Numba's runtime, for {value.name}")
        elif value.name != symbol:
            value.linkage = "internal"  # kernels that share a helper must not clash
    return machine_code.target_machine().emit_object(module)
