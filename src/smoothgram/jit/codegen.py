"""LLVM code for the operations of `intrinsics.py` that take only arrays and integers.

Each function gets an IR builder, then a `Memory` for each array and an i64 for each integer.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir

BIT, INT8, INT32, INT64, INT128 = (ir.IntType(width) for width in (1, 8, 32, 64, 128))

# llvmlite has no annotations.
Builder = Any
Value = Any


class Memory(NamedTuple):
    data: Value  # a pointer to the first element
    check: Callable[[Value, int], None]  # emits any bounds check for so many bytes at an index


def call(builder: Builder, name: str, returns: Any, *arguments: Value) -> Value:
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    function = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)
    return builder.call(function, arguments)


def _pointer(builder: Builder, array: Memory, index: Value, kind: Any) -> Value:
    """A pointer to a `kind`, which may span several elements, at `array[index]`."""
    is_vector = isinstance(kind, ir.VectorType)
    array.check(index, (kind.count * kind.element.width if is_vector else kind.width) // 8)
    return builder.bitcast(builder.gep(array.data, [index]), kind.as_pointer())


def _broadcast(builder: Builder, value: Value, vector: Any) -> Value:
    single = builder.insert_element(vector(None), value, INT32(0))
    return builder.shuffle_vector(single, single, ir.VectorType(INT32, vector.count)(None))


def prefetch(builder: Builder, array: Memory, index: Value) -> None:
    pointer = builder.bitcast(builder.gep(array.data, [index]), INT8.as_pointer())
    for_reading, keep_close, as_data = INT32(0), INT32(3), INT32(1)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, for_reading, keep_close, as_data)


def load64(builder: Builder, array: Memory, offset: Value) -> Value:
    return builder.load(_pointer(builder, array, offset, INT64), align=1)


def store64(builder: Builder, array: Memory, offset: Value, value: Value) -> None:
    builder.store(value, _pointer(builder, array, offset, INT64), align=1)


def mask_between(builder: Builder, array: Memory, offset: Value, low: Value, high: Value) -> Value:
    vector = ir.VectorType(INT8, 64)
    low, high = builder.trunc(low, INT8), builder.trunc(high, INT8)
    data = builder.load(_pointer(builder, array, offset, vector), align=1)
    above_low = builder.sub(data, _broadcast(builder, low, vector))
    width = _broadcast(builder, builder.sub(high, low), vector)
    return builder.bitcast(builder.icmp_unsigned("<=", above_low, width), INT64)


def mask_unequal(builder: Builder, array: Memory, offset: Value, other: Value) -> Value:
    vector = ir.VectorType(INT8, 32)
    left, right = (
        builder.load(_pointer(builder, array, at, vector), align=1) for at in (offset, other)
    )
    return builder.zext(builder.bitcast(builder.icmp_unsigned("!=", left, right), INT32), INT64)


def store_widened(builder: Builder, array: Memory, index: Value, eight: Value, base: Value) -> None:
    vector = ir.VectorType(INT32, 8)
    widened = builder.zext(builder.bitcast(eight, ir.VectorType(INT8, 8)), vector)
    sums = builder.add(widened, _broadcast(builder, builder.trunc(base, INT32), vector))
    builder.store(sums, _pointer(builder, array, index, vector), align=4)


def trailing_zeros(builder: Builder, value: Value) -> Value:
    return builder.cttz(value, BIT(0))


def leading_zeros(builder: Builder, value: Value) -> Value:
    return builder.ctlz(value, BIT(0))


def count_ones(builder: Builder, value: Value) -> Value:
    return builder.ctpop(value)


def shift_right(builder: Builder, value: Value, bits: Value) -> Value:
    return builder.lshr(value, bits)


def multiply_low(builder: Builder, left: Value, right: Value) -> Value:
    return builder.mul(left, right)


def multiply_high(builder: Builder, left: Value, right: Value) -> Value:
    product = builder.mul(builder.zext(left, INT128), builder.zext(right, INT128))
    return builder.trunc(builder.lshr(product, INT128(64)), INT64)


def remainder(builder: Builder, value: Value, divisor: Value) -> Value:
    return builder.urem(value, divisor)


def address_of(builder: Builder, array: Memory) -> Value:
    return builder.ptrtoint(array.data, INT64)


def add_product(
    builder: Builder,
    out: Memory,
    left: Memory,
    across: Value,
    down: Value,
    right: Memory,
    terms: Value,
) -> None:
    row = ir.VectorType(ir.FloatType(), 32)

    def row_at(array: Memory, index: Value) -> Value:
        return builder.gep(builder.bitcast(array.data, row.as_pointer()), [index])

    places = [row_at(out, INT64(index)) for index in range(4)]
    initial = [INT64(0), *(builder.load(place, align=4) for place in places)]
    before = builder.block
    test, body, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)

    builder.position_at_end(test)
    term, *sums = variables = [builder.phi(value.type) for value in initial]
    builder.cbranch(builder.icmp_signed("<", term, terms), body, after)

    builder.position_at_end(body)
    factors = builder.load(row_at(right, term), align=4)
    updated = [builder.add(term, INT64(1), flags=["nsw"])]
    for index, total in enumerate(sums):
        offset = builder.add(builder.mul(across, INT64(index)), builder.mul(down, term))
        scale = _broadcast(builder, builder.load(builder.gep(left.data, [offset])), row)
        updated.append(call(builder, "llvm.fma.v32f32", row, scale, factors, total))
    builder.branch(test)
    for variable, first, following in zip(variables, initial, updated, strict=True):
        variable.add_incoming(first, before)
        variable.add_incoming(following, body)

    builder.position_at_end(after)
    for total, place in zip(sums, places, strict=True):
        builder.store(total, place, align=4)
