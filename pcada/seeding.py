"""Random draws from a thread's own generator, which leave torch's global one alone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from threading import RLock
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

F = nn.functional

TAKE_A_GENERATOR = {
    *(torch.rand, torch.randn, torch.randint, torch.randperm, torch.normal, torch.poisson),
    *(torch.bernoulli, torch.multinomial, Tensor.bernoulli, Tensor.multinomial),
    *(Tensor.bernoulli_, Tensor.normal_, Tensor.uniform_, Tensor.random_, Tensor.exponential_),
    *(Tensor.cauchy_, Tensor.geometric_, Tensor.log_normal_),
    *(nn.init.uniform_, nn.init.normal_, nn.init.kaiming_uniform_),
}
# These take none, or not in every version of torch. Each has a test of whether a call draws.
TAKE_NONE: dict[Callable[..., Any], Callable[[tuple, dict], Any]] = {
    **dict.fromkeys(
        (torch.rand_like, torch.randn_like, torch.randint_like, F.gumbel_softmax),
        lambda args, kwargs: True,
    ),
    **dict.fromkeys(
        (F.dropout1d, F.dropout2d, F.dropout3d, F.alpha_dropout, F.feature_alpha_dropout, F.rrelu),
        lambda args, kwargs: kwargs["training"] and kwargs.get("p", 1),
    ),
    **dict.fromkeys(
        (torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu),
        lambda args, kwargs: any(isinstance(arg, float) and arg for arg in args),
    ),
    F.scaled_dot_product_attention: lambda args, kwargs: any(args[4:5]) or kwargs.get("dropout_p"),
    F.multi_head_attention_forward: lambda args, kwargs: args[10] and kwargs["training"],
}

_GLOBAL_GENERATOR = RLock()


class Generators(dict[torch.device, torch.Generator]):
    """One for each device, all from one seed."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def __missing__(self, device: torch.device) -> torch.Generator:
        return self.setdefault(device, torch.Generator(device).manual_seed(self.seed))


_generators: ContextVar[Generators] = ContextVar("generators")


@contextmanager
def private_draws(seed: int) -> Iterator[None]:
    """In this thread, draw what `torch.manual_seed(seed)` would give."""
    is_outermost = _generators.get(None) is None
    token = _generators.set(Generators(seed))
    try:
        with _SupplyGenerator() if is_outermost else nullcontext():
            yield
    finally:
        _generators.reset(token)


def current_seed() -> int:
    """The seed of the innermost `private_draws`."""
    return _generators.get().seed


class _SupplyGenerator(TorchFunctionMode):
    def __torch_function__(
        self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in TAKE_A_GENERATOR and kwargs.get("generator") is None:
            return func(*args, **kwargs | {"generator": _generator_for(args, kwargs)})
        if func is F.dropout and kwargs["training"] and 0 < (kept := 1 - kwargs["p"]) < 1:
            mask = torch.empty_like(args[0]).bernoulli_(kept, generator=_generator_for(args, {}))
            return (Tensor.mul_ if kwargs["inplace"] else Tensor.mul)(args[0], mask.div_(kept))
        if func in TAKE_NONE and TAKE_NONE[func](args, kwargs):
            with _as_global(_generator_for(args, kwargs)):
                return func(*args, **kwargs)
        return func(*args, **kwargs)


def _generator_for(args: tuple, kwargs: dict) -> torch.Generator:
    devices = (arg.device for arg in (*args, *kwargs.values()) if isinstance(arg, Tensor))
    device = kwargs.get("device") or next(devices, None)
    # An empty tensor resolves None and "cuda" to the device that they stand for.
    device = torch.empty(0, device=device).device
    return _generators.get()[torch.device("cpu") if device.type == "meta" else device]


@contextmanager
def _as_global(own: torch.Generator) -> Iterator[None]:
    """Lend `own`'s state to the global generator for one call."""
    on_gpu = own.device.type == "cuda"
    shared = torch.cuda.default_generators[own.device.index] if on_gpu else torch.default_generator
    with _GLOBAL_GENERATOR:
        before = shared.get_state()
        shared.set_state(own.get_state())
        try:
            yield
        finally:
            own.set_state(shared.get_state())
            shared.set_state(before)
