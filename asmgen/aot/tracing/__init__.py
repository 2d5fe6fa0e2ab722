"""Records what functions would do, without doing it.

tracer       calls the functions and collects the kernels that tinygrad schedules
environment  what is changed in tinygrad meanwhile
captures     puts a placeholder in the place of each tensor that already exists
values       the bytes of those tensors
objects      finds a model's tensors, and notices what a call changes in Python
sizes        tinygrad's variables as a manifest's sizes and expressions
constants    computes a value that the function reads back, if it is a constant
recording    the result
"""
