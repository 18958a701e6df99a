"""Compares `build` with plain construction over whole model libraries.

Usage: python tests/zoo.py [transformers] [timm] [torchvision] [--only NAME ...]
"""

import argparse
import collections
import copy
import sys
import warnings
from functools import partial

import timm
import torch
import torchvision
import transformers
from plain_construction import differences
from small_models import shrunk
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, MODEL_MAPPING_NAMES

import xinit.torch

MOST_PARAMETERS = 700_000_000


def from_transformers():
    """Each model type, cut down in size if it allows that."""

    def make(auto, model_type, change):
        return auto.from_config(change(transformers.AutoConfig.for_model(model_type)))

    changes = partial(shrunk, narrow=True), shrunk, copy.copy
    for model_type in sorted({*MODEL_MAPPING_NAMES, *MODEL_FOR_CAUSAL_LM_MAPPING_NAMES}):
        has_head = model_type in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        auto = transformers.AutoModelForCausalLM if has_head else transformers.AutoModel
        yield model_type, [partial(make, auto, model_type, change) for change in changes]


def from_timm():
    """A small model of each family."""
    for family in timm.list_modules():
        names = timm.list_models(module=family)
        words = ("test_", "atto", "femto", "pico", "nano", "tiny", "xs", "mini", "small", "0", "base", "")
        names.sort(key=lambda name: next(n for n, word in enumerate(words) if word in name))
        yield family, [partial(timm.create_model, name) for name in names[:3]]


def from_torchvision():
    """Every model, with no pretrained backbone."""
    for name in torchvision.models.list_models():
        module = torchvision.models.get_model_builder(name).__module__
        options = {"weights_backbone": None} if "detection" in module or "segmentation" in module else {}
        yield name, [partial(torchvision.models.get_model, name, **options)]


def without_values(make):
    try:
        with torch.device("meta"):
            return make()
    except NotImplementedError:  # it reads a tensor, as RegNet does
        return xinit.torch.defer(make, rng=0)


def first_that_fits(constructors):
    """Return a constructor, or None and the reason."""
    for make in constructors:
        try:
            size = sum(x.numel() for x in without_values(make).parameters())
        except Exception as error:
            reason = f"it cannot be made from its default configuration: {error!r:.100}"
            continue
        if size <= MOST_PARAMETERS:
            return make, None
        reason = f"it has {size:,} parameters"
    return None, reason


def outcome(constructors):
    make, reason = first_that_fits(constructors)
    if make is None:
        return "left out", reason
    try:
        built = xinit.torch.build(make, rng=0)
        deferred = xinit.torch.materialize(xinit.torch.defer(make, rng=0))
    except Exception as error:
        try:
            make()
        except Exception:
            return "left out", "plain construction fails too"
        return "error", repr(error)
    found = [
        f"{name}: defer and build differ"
        for (name, x), y in zip(built.state_dict().items(), deferred.state_dict().values(), strict=True)
        if isinstance(x, torch.Tensor) and not torch.equal(x, y)
    ]
    del built
    found += differences(deferred, make)
    return ("wrong", "; ".join(found[:3])) if found else ("right", "")


LIBRARIES = {"transformers": from_transformers, "timm": from_timm, "torchvision": from_torchvision}
parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("libraries", nargs="*", default=list(LIBRARIES))
parser.add_argument("--only", nargs="+", help="model types, families or models")
options = parser.parse_args()
warnings.simplefilter("ignore")
transformers.logging.set_verbosity_error()

total = collections.Counter()
for library in options.libraries:
    counts = collections.Counter()
    for name, constructors in LIBRARIES[library]():
        if not options.only or name in options.only:
            verdict, detail = outcome(constructors)
            counts[verdict] += 1
            print(f"{verdict:9}{library} {name} {detail}", flush=True)
    print(f"{library}: {dict(counts)}")
    total += counts
sys.exit(bool(total["wrong"]) or total["error"] > total["right"] / 100)
