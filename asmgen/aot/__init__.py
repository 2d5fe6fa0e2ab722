"""Ahead-of-time export: a model as a folder of kernels, weights and launches.

Exporting
    exporting, module, signature   `export`, `CompiledModule` and `Input`
    tracing                        records the kernels that a function schedules
    kernels, targets               compiles them, for a chip or as C
    planning, arena                decides what is stored and where all else lies
    exported, saving, hosts        the compiled module, its folder, and its C host

The format
    manifest, expressions          what the manifest says
    document, weights, datatypes   the same as JSON, safetensors and NumPy

Loading, which imports nothing of the compiler
    loading, arguments             `load`, and the checks of each call
    reading, validation            the checks of the files and of the manifest
    devices                        a GPU, a simulator or this CPU
"""
