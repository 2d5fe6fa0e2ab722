"""A quotient for each thread, times a factor that they all share."""

import numpy as np
from tinygrad import Tensor

x = Tensor(np.arange(30, dtype=np.float32))
y = Tensor(np.full(30, 4, dtype=np.float32))
factor = Tensor(np.full(1, 10, dtype=np.float32))
print((x / y * factor).tolist()[:4])
