"""A small language for vector code, embedded in Python, that writes LLVM IR."""

from onnxjit.dsl import maths
from onnxjit.dsl.builder import builder, target
from onnxjit.dsl.casts import bitcast, cast, convert
from onnxjit.dsl.control import Variable, give, loop, repeat, switch, when
from onnxjit.dsl.dots import (
    add_code_products,
    byte_operand,
    code_sums,
    dot_add,
    finished_code_sums,
    multiplies_codes,
)
from onnxjit.dsl.indices import (
    as_size,
    bind,
    floor_divide,
    let,
    new_counter,
    symbol_value,
    truth_of,
    value_of,
)
from onnxjit.dsl.lanes import (
    any_lane,
    fold_lanes,
    interleaved,
    lane_sums,
    part,
    transposed,
    true_lanes,
)
from onnxjit.dsl.memory import Pointer, finish_stores, local
from onnxjit.dsl.routines import (
    SIZE,
    External,
    PointerTo,
    Routine,
    Subroutine,
    call_address,
    define,
    subroutine,
    with_callees,
)
from onnxjit.dsl.scalars import SCALARS, compute
from onnxjit.dsl.target import Target
from onnxjit.dsl.values import (
    ADDRESS,
    Value,
    call_text,
    clamp,
    constant,
    effect,
    intrinsic,
    is_nan,
    maximum,
    minimum,
    multiply_add,
    pure,
    select,
    shuffle,
    splat,
    vector,
)
