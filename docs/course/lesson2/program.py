"""The mean of two bytes, which goes wrong where their sum does not fit in one."""

import numpy as np
from tinygrad import Tensor

dtype = np.uint8
a = Tensor(np.full(30, 100).astype(dtype))
b = Tensor((np.arange(30) * 60).astype(dtype))
print(((a + b) >> 1).tolist()[:4])
