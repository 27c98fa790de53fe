"""How loops are compiled, and two operations in forms that LLVM can vectorise."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import extending

OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy"}
intrinsic: Any = extending.intrinsic


def compiled(function: Callable[..., Any], options: dict[str, Any] = OPTIONS) -> Any:
    """Cached on disk, unless neither the install nor the user's home can be written to."""
    dispatcher = numba.njit(function, nogil=True, **options)
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    return dispatcher


@intrinsic
def larger(_: Any, real: Any, other: Any) -> tuple[Any, Callable[..., Any]]:
    """`max` in the one form whose running value LLVM vectorises."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        floating = arguments[0].type
        signature = ir.FunctionType(floating, [floating, floating])
        maximum = builder.module.declare_intrinsic("llvm.maxnum", [floating], signature)
        return builder.call(maximum, arguments)

    return real(real, real), generate


@intrinsic
def exp2(_: Any, real: Any) -> tuple[Any, Callable[..., Any]]:
    """2^x as plain arithmetic, since a call to the C library keeps a loop from being vectorised.

    The whole part of x goes into a float's exponent bits, and the rest into Taylor's series.
    """
    info, terms = np.finfo(real.name), 7 if real.bitwidth == 32 else 13
    series = [math.log(2) ** k / math.factorial(k) for k in reversed(range(terms))]

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        (power,), integer = arguments, context.get_value_type(getattr(numba, f"int{info.bits}"))
        floating = power.type
        whole = builder.call(builder.module.declare_intrinsic("llvm.rint", [floating]), [power])
        rest, value = builder.fsub(power, whole), floating(series[0])
        for coefficient in series[1:]:
            value = builder.fadd(builder.fmul(value, rest), floating(coefficient))
        biased = builder.add(builder.fptosi(whole, integer), integer(info.maxexp - 1))
        scale = builder.bitcast(builder.shl(biased, integer(info.nmant)), floating)
        return builder.fmul(value, scale)

    return real(real), generate
