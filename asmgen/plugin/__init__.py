"""How an unchanged tinygrad comes to use our targets.

hook        runs when Python starts, and waits for `import tinygrad`
activation  runs then: reads DEVICE, and offers our devices and renderers to tinygrad
registry    finds the targets through their entry points
backend     what a target provides
device      opens a device, on a GPU or on the simulator
simulated   the tinygrad device around a simulator
graph       what TinyJit records and replays on a simulator
launch      arguments and limits of a launch
alignment   keeps misaligned views away from wide accesses
caches      keeps tinygrad's caches true to our settings
programs    names kernels, and puts edited ones in their place
origins     names the UOps behind a fault in the simulator
"""
