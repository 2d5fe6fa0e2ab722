"""The kinds of fuzzing. Each takes a case, and raises if the default device gets it wrong."""

from tests.fuzz.analyses import check_analyses
from tests.fuzz.judges import check_kernel
from tests.fuzz.products import check_products
from tests.fuzz.schedules import check_schedules
from tests.fuzz.tensors import check_tensors
from tests.fuzz.texts import check_parser

CHECKS = {
    "kernels": check_kernel,
    "tensors": check_tensors,
    "schedules": check_schedules,
    "products": check_products,
    "analyses": check_analyses,
    "parsers": check_parser,
}
