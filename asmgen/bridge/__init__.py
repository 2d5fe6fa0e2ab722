"""How an unchanged tinygrad comes to use our targets.

patches         the table of all that we change in tinygrad, and why. Start here
hook            runs when Python starts, and waits for `import tinygrad`
activation      runs then: reads DEVICE, and offers our devices and renderers to tinygrad
beginning       notes the time and the environment of that moment
registry        finds the targets through their entry points
backend         what a target provides, with `vendor` and `host_driver`
device          opens a GPU, chooses a renderer and loads programs, as DEV asks
default_device  says which device a script gets
simulated       the tinygrad device around a simulator, and the graphs that TinyJit replays on it
launch          packs a launch's arguments, and checks its sizes
launch_hooks    the list of those who see each launch
guard           hands a kernel a copy of a view that is misaligned, or that overlaps its output
hazards         lets an update in place read its tensor as it was before
jit             makes TinyJit follow arguments that are views
kernels         `asmgen.kernel`, with `kernel_calls` for its launches and `references` for `compare`
caches          keeps tinygrad's caches true to our settings
warm            keeps schedules and compiled programs on disk, for the next run
programs        names kernels, and puts edited ones in their place
edit            dumps kernels to files, and assembles the files that were edited
origins         names the UOps behind a fault in the simulator
replay          runs a kernel on copies of its buffers, and compiles it for the vendor
capture         catches the kernels of a user's program
tracing         lets an export call a function without running its kernels
"""
