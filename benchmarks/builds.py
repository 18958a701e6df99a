"""Real PyTorch models, from `xinit.torch.build` and from plain construction."""

import json
import time
from functools import partial

import timm
import torch
import torchvision
import transformers

import xinit.torch
from benchmarks.processes import run
from benchmarks.timing import with_ratios

LLAMA_1B = {
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
}
LLAMA_70B = {
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "num_hidden_layers": 80,
    "num_attention_heads": 64,
}


def llama(**sizes):
    return transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=128256, num_key_value_heads=8, **sizes)
    )


MODELS = {
    "GPT-2-small": lambda: transformers.GPT2LMHeadModel(transformers.GPT2Config()),
    "Llama, 1.2 billion": partial(llama, tie_word_embeddings=True, **LLAMA_1B),
    "BERT-base": lambda: transformers.BertModel(transformers.BertConfig()),
    "timm ViT-L": partial(timm.create_model, "vit_large_patch16_224"),
    "torchvision ResNet-50": torchvision.models.resnet50,
}
# Many small layers for their size, which is the worst case for a recording.
SMALL_MODELS = {
    name: partial(timm.create_model, name)
    for name in ("resnet18", "efficientnet_b3", "densenet169", "hrnet_w18", "swin_tiny_patch4_window7_224")
}


def milliseconds(function):
    times = []
    while len(times) < 2 or (len(times) < 7 and sum(times) < 10):
        start = time.perf_counter()
        model = function()
        times.append(time.perf_counter() - start)
        del model
    return min(times) * 1e3


def compared(models):
    for name, make in models.items():
        times = {
            "xinit": milliseconds(partial(xinit.torch.build, make, rng=0)),
            "PyTorch": milliseconds(make),
        }
        yield with_ratios({"case": name, **times})


def builds():
    """`xinit.torch.build` beside plain construction, float32, in ms."""
    yield from compared(MODELS)


def small_builds():
    """The same for timm models of 10 to 30 million parameters, in ms."""
    yield from compared(SMALL_MODELS)


def memory_mib(field):
    with open("/proc/self/status") as status:
        return int(status.read().split(f"{field}:")[1].split()[0]) / 1024


def one_rank_of_64():
    from torch.distributed.fsdp import fully_shard
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", rank=37, world_size=64, store=FakeStore())
    mesh = torch.distributed.init_device_mesh("cpu", (64,))
    with torch.device("meta"):
        llama(num_hidden_layers=1)  # imports the model's code
    before, start = memory_mib("VmRSS"), time.perf_counter()
    model = xinit.torch.defer(partial(llama, **LLAMA_70B), rng=0)
    figures = {"defer, s": time.perf_counter() - start, "defer, MiB": memory_mib("VmHWM") - before}
    for layer in (*model.model.layers, model):
        fully_shard(layer, mesh=mesh)
    start = time.perf_counter()
    xinit.torch.materialize(model)
    shards = sum(x.to_local().nbytes for x in model.parameters()) / 2**20
    figures |= {"materialize, s": time.perf_counter() - start, "shards, MiB": shards}
    return figures | {"peak / shards": (memory_mib("VmHWM") - before) / shards}


def llama_70b():
    """One rank of 64 of a float32 Llama-70B under FSDP2. Memory is the growth of a fresh process."""
    source = "import json, benchmarks.builds as b; print(json.dumps(b.one_rank_of_64()))"
    yield {"case": "Llama-70B", **json.loads(run(source))}
