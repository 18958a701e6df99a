"""How a function of `xinit.torch` is called: as `torch.nn.init`'s would be, or as a rule."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, ParamSpec

import torch
from torch import Tensor

import xinit
from xinit._models.rules import Rule
from xinit._models.steps import TRANSLATORS
from xinit._upstream.torch import is_being_traced, is_loaded_by_transformers
from xinit.torch._repeats import reusing_jobs

# An in-place core initializer, and its keywords.
Translation = tuple[Callable[..., Any], dict[str, Any]]
Arguments = ParamSpec("Arguments")


def drop_in(translate: Callable[Arguments, Translation]) -> Callable[Arguments, Tensor]:
    original = getattr(torch.nn.init, translate.__name__)  # now, since a user may put the drop-in there

    @wraps(translate)
    def fill(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Tensor:
        form, params = translate(*args, **kwargs)
        tensor: Any = args[0] if args else kwargs["tensor"]
        if "rng" not in params and (form is not xinit.identity_ or not hasattr(tensor, "placements")):
            # It draws nothing, so PyTorch's own function will do.
            return tensor if is_loaded_by_transformers(tensor) else original(*args, **kwargs)
        is_torchs_rng = params.get("rng") is None or isinstance(params["rng"], torch.Generator)
        # PyTorch 2.7 says that it is exporting inside `torch.compile` too.
        if torch.compiler.is_compiling() and not (is_torchs_rng and torch.compiler.is_exporting()):
            form = torch.compiler.disable(form)
        elif is_torchs_rng and is_being_traced():
            return original(*args, **kwargs)  # a graph can hold only PyTorch's operations
        try:
            return form(tensor, **params)
        except ValueError as error:  # PyTorch's kernels raise these types
            raise RuntimeError(str(error)) from None
        except TypeError as error:
            if isinstance(tensor, Tensor) and not (tensor.is_floating_point() or tensor.is_complex()):
                raise NotImplementedError(str(error)) from None
            raise

    def as_rule(rule: Any, x: Any, parameter: Any) -> Rule:
        if getattr(rule, "args", ()):
            raise TypeError("its rule is a partial with positional arguments; give them by keyword")
        like = torch.empty(parameter.shape, dtype=x.dtype if isinstance(x, Tensor) else None, device="meta")
        try:
            form, params = translate(like, **getattr(rule, "keywords", {}))
        except RuntimeError as error:
            raise ValueError(str(error)) from None
        return partial(form, **params)

    draws = "generator" in inspect.signature(translate).parameters
    function = reusing_jobs(fill, translate) if draws else fill
    TRANSLATORS[function] = as_rule
    return function
