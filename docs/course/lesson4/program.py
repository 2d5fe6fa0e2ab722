"""29 elements with a zero at each end, doubled."""

import numpy as np
from tinygrad import Tensor

x = Tensor(np.arange(1, 30, dtype=np.float32))
result = (x.pad((1, 1)) * 2).tolist()
print(result[:3], result[-3:])
