"""Each element plus two of those that follow it."""

import numpy as np
from tinygrad import Tensor

step = 1
x = Tensor(np.arange(31 + 2 * step, dtype=np.float32))
print((x[:31] + x[step : step + 31] + x[2 * step :]).tolist()[:4])
