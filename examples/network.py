"""Initialize a 784-512-256-10 MLP and a 7×7 convolution, and show what each layer got."""

import itertools

import xinit

sizes = itertools.pairwise([784, 512, 256, 10])
layers = {f"dense{n}": ((outputs, inputs), "oi") for n, (inputs, outputs) in enumerate(sizes)}
layers["conv"] = ((64, 3, 7, 7), "oihw")
key = xinit.Key(0)

print(f"{'layer':8}{'shape':16}{'fan_in':>7}{'fan_out':>9}{'bound':>9}{'bound/√3':>10}{'measured std':>14}")
for name, (shape, layout) in layers.items():
    weight = xinit.xavier_uniform(shape, layout=layout, rng=key.fold(name))
    fan_in, fan_out = xinit.fans(shape, layout)
    bound = xinit.xavier_bound(shape, layout=layout)
    print(f"{name:8}{shape!s:16}{fan_in:7}{fan_out:9}{bound:9.4f}{bound / 3**0.5:10.4f}{weight.std():14.4f}")
