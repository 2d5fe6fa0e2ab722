"""The sum of the squares in each of two rows."""

import numpy as np
from tinygrad import Tensor, Variable

rows = Tensor(np.arange(202, dtype=np.float32).reshape(2, 101))
n = Variable("n", 1, 101).bind(40)
print(rows[:, :n].square().sum(1).tolist())
