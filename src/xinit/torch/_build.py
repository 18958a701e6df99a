"""`build`, `defer` and `materialize`: any model, with its author's initialization."""

from collections.abc import Callable

from xinit._models.rules import Rule, Rules
from xinit._rng.key import Rng
from xinit.torch._construct import construct
from xinit.torch._materialize import fill_recorded, plan_recorded
from xinit.torch._memory import Device, as_device
from xinit.torch._tags import Tagged, add_tags, read_tags, remove_tags
from xinit.torch._walk import Module


def build(
    make: Callable[[], Module],
    weights: Rule | None = None,
    *,
    rules: Rules | None = None,
    rng: Rng = None,
    device: Device = None,
    progress: bool = False,
    verbose: bool = False,
) -> Module:
    """Return ``make()``, with each of its random draws made quickly by xinit.

    Every tensor has the distribution that ``make()`` would give it, and whatever is not random has the
    same bits. The parameter `name` is drawn with ``Key(rng).fold(name)``.

    Parameters
    ----------
    make
        A function that constructs the model, such as ``lambda: LlamaForCausalLM(config)``.
    weights
        A rule that replaces the draw of each trainable matrix whose layout is known. What the author set
        to a constant stays.
    rules, progress, verbose
        As in `xinit.init_tree`. Rules override anything, and ``xinit.keep`` is the author's own values.
    rng
        Any kind of seed, key or generator. None follows ``torch.manual_seed``.
    device
        Where to put the model. By default, where ``make()`` would.

    Examples
    --------
    >>> layer = xinit.torch.build(lambda: torch.nn.Linear(100, 10), rng=0, verbose=True)
    name    shape      layout  rule         fans  std
    weight  (10, 100)  oi      own uniform  -     0.05774
    bias    (10,)      -       own uniform  -     0.05774
    """
    device = None if device is None else as_device(device)
    model, construction, pending = construct(make, rng, device, is_deferred=False)
    tagged = Tagged(construction, pending, {})
    needs_plan = weights is not None or rules is not None or verbose or construction.has_meta_tensors
    try:
        overrides = plan_recorded(model, tagged, weights, rules, verbose) if needs_plan else {}
    except Exception:
        for x, (_, recipe, _) in pending.items():
            if not recipe.is_random:  # it may live on, as in a cache
                recipe.fill(x)
        raise
    fill_recorded(model, tagged, overrides, device, progress)
    return model


def defer(make: Callable[[], Module], *, rng: Rng = None) -> Module:
    """Return ``make()`` with its parameters on the meta device, and with what `materialize` needs.

    In between, the model may be sharded, wrapped or cast, and layers may be deleted. `make` and `rng`
    are as in `build`. A model that is to be sharded needs the same `rng` on every rank.

    Examples
    --------
    >>> layer = xinit.torch.defer(lambda: torch.nn.Linear(100, 10), rng=0)
    >>> layer.weight.is_meta, xinit.torch.materialize(layer).weight.is_meta
    (True, False)
    """
    model, construction, pending = construct(make, rng, None, is_deferred=True)
    add_tags(model, construction, pending)
    return model


def materialize(
    model: Module,
    weights: Rule | None = None,
    *,
    rules: Rules | None = None,
    device: Device = None,
    progress: bool = False,
    verbose: bool = False,
) -> Module:
    """Give a model from `defer` the values that `build` would, in place, and return it.

    Each rank makes only its own pieces, with no communication. The arguments are as in `build`.
    By default a sharded parameter goes to the device of its mesh.
    """
    device = None if device is None else as_device(device)
    tagged = read_tags(model)
    fill_recorded(model, tagged, plan_recorded(model, tagged, weights, rules, verbose), device, progress)
    remove_tags(model)
    return model
