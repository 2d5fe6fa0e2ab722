"""Trains a small network to compute exclusive or. Nothing here knows of any target."""

import numpy as np
from tinygrad import Context, Tensor, TinyJit, nn

inputs = Tensor([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
wanted = Tensor([0.0, 1.0, 1.0, 0.0])
random = np.random.default_rng(0)
weights = [Tensor(random.normal(size=shape).astype(np.float32)) for shape in ((2, 8), 8, 8)]
optimizer = nn.optim.SGD(weights, lr=0.05, momentum=0.8)


def model(x):
    return (x @ weights[0] + weights[1]).tanh() @ weights[2]


@TinyJit
def step():
    with Context(TRAINING=1):
        optimizer.zero_grad()
        (model(inputs) - wanted).square().mean().backward()
        optimizer.step()


for _ in range(100):
    step()
print([round(each) for each in model(inputs).tolist()])
