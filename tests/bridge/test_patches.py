"""Each row of the table applies to the real tinygrad, and one that does not says so."""

from importlib.metadata import version

import pytest

from asmgen.bridge import patches
from asmgen.bridge.patches import Patch, When
from asmgen.errors import ConfigurationError
from asmgen_targets.ptx import patches as ptx_patches
from asmgen_targets.rdna import patches as rdna_patches
from tests.bridge.process import ADD_ONE, error_of, output_of, python

OF_TARGETS = [*vars(ptx_patches).values(), *vars(rdna_patches).values()]
ROWS = [*patches.TABLE, *(each for each in OF_TARGETS if isinstance(each, Patch))]


@pytest.mark.parametrize("patch", ROWS, ids=lambda patch: patch.target)
def test_a_row_applies_and_is_undone(patch):
    owner, name = patch.find()
    before = dict(vars(owner))
    # What is put in must work meanwhile, as Python itself may call it.
    value = getattr(owner, name, None)
    with patch.wrap(lambda original, *given: original(*given)) if value else patch.replace(0):
        assert vars(owner)[name] is not before.get(name)
    assert dict(vars(owner)) == before


@pytest.mark.parametrize(
    "target",
    ["tinygrad.gone:run", "tinygrad.device:Gone.run", "tinygrad.device:Buffer.gone", "os:gone"],
)
def test_a_missing_target_is_named(target):
    with pytest.raises(ConfigurationError) as error:
        Patch(target, When.IN_USE, "to see").replace(None)
    assert f"{target} to see" in str(error.value)
    assert f"tinygrad {version('tinygrad')}" in str(error.value)


def test_a_tinygrad_without_a_target_harms_only_programs_that_ask_for_ours():
    # This tinygrad has lost a method by the time that the plugin starts.
    program = f"""
        import sys
        sys.meta_path[:] = [each for each in sys.meta_path if "Tinygrad" not in repr(each)]
        from tinygrad.engine import jit
        del jit._TinyJit.__call__
        from asmgen.bridge import hook
        hook.install()
        {ADD_ONE}
        (Tensor([1.0], device="PTX") + 1).realize()
    """
    result = python(program, DEV="PYTHON")
    assert result.stdout.strip() == "[2.0, 3.0]"
    assert "asmgen must patch tinygrad.engine.jit:_TinyJit.__call__" in error_of(result)


def test_start_up_opens_no_device_and_imports_little():
    program = """
        import sys, tinygrad
        print(tinygrad.Device._opened_devices, *sorted(m for m in sys.modules if "asmgen." in m))
    """
    assert output_of(python(program)).split() == [
        "set()",
        "asmgen.bridge",
        "asmgen.bridge.activation",
        "asmgen.bridge.beginning",
        "asmgen.bridge.hook",
        "asmgen.bridge.patches",
        "asmgen.bridge.registry",
        "asmgen.errors",
    ]
