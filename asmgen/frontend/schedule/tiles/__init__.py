"""The schedule for a sum of products in which both factors are used many times.

product      finds the two factors, and which axes are rows, columns and terms
windows      makes such a product of a convolution's gradient
tiling       the schedule as data, and what it costs
planning     chooses one
emission     writes the kernel: its loop, and its stores
staging      a factor's way from memory into its tile, and from there into registers
statements   loops, arrays and barriers in program order, as UOps
"""
