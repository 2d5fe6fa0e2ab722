"""How things stood when tinygrad was imported. The warm start must know what has changed since."""

import os
import time

TIME = time.time()
ENVIRONMENT = dict(os.environ)
