"""LLVM code for each operation that `intrinsics.py` declares.

Each function gets Numba's types of the arguments, and returns a signature and an emitter.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

BIT, INT8, INT32, INT64, INT128 = (ir.IntType(width) for width in (1, 8, 32, 64, 128))

Typed = tuple[Any, Callable[..., Any]]


def call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def array_over(context: Any, builder: Any, kind: Any, address: Any, shape: list[Any]) -> Any:
    element = context.get_data_type(kind.dtype)
    strides = [INT64(context.get_abi_sizeof(element))]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(kind)(context, builder)
    data = builder.inttoptr(address, element.as_pointer())
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None
    )
    return array._getvalue()


def _wide_pointer(context: Any, builder: Any, signature: Any, values: Any, kind: Any) -> Any:
    """A pointer to a `kind` at index `values[1]` of the array `values[0]`."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    if context.enable_boundscheck:
        items = 8 * context.get_abi_sizeof(kind) // signature.args[0].dtype.bitwidth
        last = builder.add(values[1], INT64(items - 1))
        for offset in (values[1], last):
            cgutils.do_boundscheck(context, builder, offset, array.nitems)
    return builder.bitcast(builder.gep(array.data, [values[1]]), kind.as_pointer())


def _repeated(builder: Any, value: Any, vector: Any) -> Any:
    single = builder.insert_element(vector(None), value, INT32(0))
    return builder.shuffle_vector(single, single, ir.VectorType(INT32, vector.count)(None))


def _on_words(count: int, emit: Callable[..., Any]) -> Typed:
    signature = types.int64(*[types.int64] * count)
    return signature, lambda context, builder, _, values: emit(builder, *values)


def prefetch(typing: Any, array: Any, index: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        pointer = builder.bitcast(builder.gep(data, [values[1]]), INT8.as_pointer())
        for_reading, keep_close, as_data = INT32(0), INT32(3), INT32(1)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, for_reading, keep_close, as_data)

    return types.none(array, types.int64), emit


def load64(typing: Any, array: Any, offset: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_wide_pointer(context, builder, signature, values, INT64), align=1)

    return types.int64(array, types.int64), emit


def store64(typing: Any, array: Any, offset: Any, value: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _wide_pointer(context, builder, signature, values, INT64), align=1)

    return types.none(array, types.int64, types.int64), emit


def mask_between(typing: Any, array: Any, offset: Any, low: Any, high: Any) -> Typed:
    vector = ir.VectorType(INT8, 64)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = builder.load(_wide_pointer(context, builder, signature, values, vector), align=1)
        above_low = builder.sub(data, _repeated(builder, values[2], vector))
        width = _repeated(builder, builder.sub(values[3], values[2]), vector)
        return builder.bitcast(builder.icmp_unsigned("<=", above_low, width), INT64)

    return types.int64(array, types.int64, types.uint8, types.uint8), emit


def mask_unequal(typing: Any, array: Any, offset: Any, other: Any) -> Typed:
    vector = ir.VectorType(INT8, 32)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = (
            builder.load(
                _wide_pointer(context, builder, signature, (values[0], at), vector), align=1
            )
            for at in values[1:]
        )
        return builder.zext(builder.bitcast(builder.icmp_unsigned("!=", left, right), INT32), INT64)

    return types.int64(array, types.int64, types.int64), emit


def store_widened(typing: Any, array: Any, index: Any, eight: Any, base: Any) -> Typed:
    vector = ir.VectorType(INT32, 8)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        widened = builder.zext(builder.bitcast(values[2], ir.VectorType(INT8, 8)), vector)
        sums = builder.add(widened, _repeated(builder, values[3], vector))
        builder.store(sums, _wide_pointer(context, builder, signature, values, vector), align=4)

    return types.none(array, types.int64, types.int64, types.uint32), emit


def trailing_zeros(typing: Any, value: Any) -> Typed:
    return _on_words(1, lambda builder, value: builder.cttz(value, BIT(0)))


def leading_zeros(typing: Any, value: Any) -> Typed:
    return _on_words(1, lambda builder, value: builder.ctlz(value, BIT(0)))


def count_ones(typing: Any, value: Any) -> Typed:
    return _on_words(1, lambda builder, value: builder.ctpop(value))


def shift_right(typing: Any, value: Any, bits: Any) -> Typed:
    return _on_words(2, lambda builder, value, bits: builder.lshr(value, bits))


def multiply_low(typing: Any, left: Any, right: Any) -> Typed:
    return _on_words(2, lambda builder, left, right: builder.mul(left, right))


def multiply_high(typing: Any, left: Any, right: Any) -> Typed:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        product = builder.mul(builder.zext(left, INT128), builder.zext(right, INT128))
        return builder.trunc(builder.lshr(product, INT128(64)), INT64)

    return _on_words(2, emit)


def remainder(typing: Any, value: Any, divisor: Any) -> Typed:
    return _on_words(2, lambda builder, value, divisor: builder.urem(value, divisor))


def choose(typing: Any, condition: Any, if_true: Any, if_false: Any) -> Typed:
    kind = typing.unify_types(types.unliteral(if_true), types.unliteral(if_false))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        chosen = builder.select(*values)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return kind(types.boolean, kind, kind), emit


def reinterpret(typing: Any, value: Any, dtype: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(dtype.dtype))

    return dtype.dtype(value, dtype), emit


def add_product(
    typing: Any, out: Any, left: Any, across: Any, down: Any, right: Any, terms: Any
) -> Typed:
    row = ir.VectorType(ir.FloatType(), 32)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        outs, lefts, rights = (
            context.make_array(signature.args[at])(context, builder, values[at]).data
            for at in (0, 1, 4)
        )

        def row_at(data: Any, index: Any) -> Any:
            return builder.gep(builder.bitcast(data, row.as_pointer()), [index])

        places = [row_at(outs, INT64(index)) for index in range(4)]
        sums = [cgutils.alloca_once_value(builder, builder.load(at, align=4)) for at in places]
        with cgutils.for_range(builder, values[5]) as loop:
            factors = builder.load(row_at(rights, loop.index), align=4)
            for index, total in enumerate(sums):
                offset = builder.add(
                    builder.mul(values[2], INT64(index)), builder.mul(values[3], loop.index)
                )
                scale = _repeated(builder, builder.load(builder.gep(lefts, [offset])), row)
                builder.store(
                    call(builder, "llvm.fma.v32f32", row, scale, factors, builder.load(total)),
                    total,
                )
        for total, place in zip(sums, places, strict=True):
            builder.store(builder.load(total), place, align=4)

    return types.none(out, left, types.int64, types.int64, right, types.int64), emit


def stack_array(typing: Any, length: Any, dtype: Any) -> Typed | None:
    if not isinstance(length, types.IntegerLiteral):
        return None
    kind = types.Array(dtype.dtype, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        size = INT64(length.literal_value)
        memory = cgutils.alloca_once(builder, context.get_data_type(kind.dtype), size=size)
        return array_over(context, builder, kind, builder.ptrtoint(memory, INT64), [size])

    return kind(length, dtype), emit


def array_at(typing: Any, address: Any, length: Any, dtype: Any) -> Typed:
    kind = types.Array(dtype.dtype, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return array_over(context, builder, kind, values[0], [values[1]])

    return kind(types.int64, types.int64, dtype), emit


def address_of(typing: Any, array: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(context.make_array(array)(context, builder, values[0]).data, INT64)

    return types.int64(array), emit


def call_c(typing: Any, name: Any, arguments: Any) -> Typed | None:
    if not isinstance(name, types.StringLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call(builder, name.literal_value, INT64, *cgutils.unpack_tuple(builder, values[1]))

    return types.int64(name, arguments), emit
