"""How loops are compiled, and some operations in forms that LLVM can vectorise."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import extending
from numpy.polynomial import Chebyshev, Polynomial

OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy"}
OMEGA_RANGE = -4.0, 6.0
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
    return real(real, real), lambda _, builder, __, pair: _call(builder, "llvm.maxnum", *pair)


@intrinsic
def smaller(_: Any, real: Any, other: Any) -> tuple[Any, Callable[..., Any]]:
    return real(real, real), lambda _, builder, __, pair: _call(builder, "llvm.minnum", *pair)


@intrinsic
def exp2(_: Any, real: Any) -> tuple[Any, Callable[..., Any]]:
    """2^x as plain arithmetic, since a call to the C library keeps a loop from being vectorised."""
    return real(real), lambda _, builder, __, arguments: _exp2(builder, real, arguments[0])


def _exp2(builder: Any, real: Any, power: Any) -> Any:
    """The whole part of x goes into a float's exponent bits, and the rest into a polynomial."""
    info = np.finfo(real.name)
    series = [math.log(2) ** k / math.factorial(k) for k in range(13)]
    if info.bits == 32:
        series = _interpolating(np.exp2, 5, -0.5, 0.5)
    whole, integer = _call(builder, "llvm.rint", power), ir.IntType(info.bits)
    value = _horner(builder, series, builder.fsub(power, whole))
    # AVX2 converts floats to 32-bit integers alone.
    exponent = builder.sext(builder.fptosi(whole, ir.IntType(32)), integer)
    biased = builder.shl(builder.add(exponent, integer(info.maxexp - 1)), integer(info.nmant))
    return builder.fmul(value, builder.bitcast(biased, power.type))


@intrinsic
def log(_: Any, real: Any) -> tuple[Any, Callable[..., Any]]:
    """The logarithm of a positive normal number, as plain arithmetic.

    With x = 2^e m and m within a factor √2 of 1, log m is 2 artanh((m − 1) / (m + 1)).
    """
    info = np.finfo(real.name)
    series = [2 / (2 * k + 1) for k in range(4 if real.bitwidth == 32 else 10)]
    lowest = int(np.array(math.sqrt(0.5), real.name).view(f"int{info.bits}"))

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        (number,), integer = arguments, ir.IntType(info.bits)
        floating, shift = number.type, integer(info.nmant)
        bits = builder.bitcast(number, integer)
        exponent = builder.ashr(builder.sub(bits, integer(lowest)), shift)
        rest = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), floating)
        ratio = builder.fdiv(builder.fsub(rest, floating(1)), builder.fadd(rest, floating(1)))
        value = builder.fmul(ratio, _horner(builder, series, builder.fmul(ratio, ratio)))
        whole = builder.sitofp(builder.trunc(exponent, ir.IntType(32)), floating)
        return builder.fadd(value, builder.fmul(whole, floating(math.log(2))))

    return real(real), generate


@intrinsic
def rough_omega(_: Any, real: Any) -> tuple[Any, Callable[..., Any]]:
    """Wright's omega function between `OMEGA_RANGE`'s ends, to within 0.008."""
    from scipy.special import wrightomega

    series = _interpolating(wrightomega, 5, *OMEGA_RANGE)
    return real(real), lambda _, builder, __, arguments: _horner(builder, series, arguments[0])


def _call(builder: Any, name: str, *operands: Any) -> Any:
    floating = operands[0].type
    signature = ir.FunctionType(floating, [floating] * len(operands))
    return builder.call(builder.module.declare_intrinsic(name, [floating], signature), operands)


def _interpolating(function: Callable, degree: int, low: float, high: float) -> list[float]:
    """The coefficients of a nearly best polynomial, lowest first."""
    fit = Chebyshev.interpolate(function, degree, [low, high])
    return [*map(float, fit.convert(kind=Polynomial, domain=[-1, 1]).coef)]


def _horner(builder: Any, coefficients: Sequence[float], x: Any) -> Any:
    value = x.type(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        value = builder.fadd(builder.fmul(value, x), x.type(coefficient))
    return value
