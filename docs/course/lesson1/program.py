"""One kernel, with one thread for each element."""

import numpy as np
from tinygrad import Tensor

x = Tensor(np.arange(30, dtype=np.float32))
y = Tensor(np.full(30, 100, dtype=np.float32))
result = x * 2 + y
print(result.tolist()[:4])
