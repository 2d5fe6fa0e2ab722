"""A report that is only possible is a warning, and does not keep a user's kernel from running."""

import pytest
from tinygrad import Device

from asmgen.bridge import registry
from asmgen.errors import VerificationError
from asmgen_targets.rdna.assembler import assemble
from asmgen_targets.rdna.checker import check
from asmgen_targets.rdna.codegen.language import RDNALanguage
from tests.rdna.assembler.kernels import text_around

LOAD, WAIT, USE = "global_load_b32 v1, v0, s[0:1]", "s_waitcnt vmcnt(0)", "v_mov_b32 v2, v1"
SET = "v_mov_b32 v1, 0"


def only_if(line, branch="scc0"):
    return f"s_cbranch_{branch} 1f\n{line}\n1:"


def text(*lines):
    return text_around("\n".join(["s_cmp_eq_u32 s15, 0", *lines, "s_endpgm"]))


@pytest.mark.parametrize(
    ("lines", "rule", "is_certain"),
    [
        ([only_if(SET), only_if(USE)], "unset-register", False),
        ([only_if(USE)], "unset-register", True),
        ([SET, only_if(LOAD), only_if(WAIT), USE], "use-before-wait", False),
        ([SET, only_if(LOAD), USE], "use-before-wait", True),
        ([LOAD, only_if(USE)], "use-before-wait", True),
        ([LOAD, only_if(WAIT, "execz"), USE], "use-before-wait", True),
        ([SET, "2:", USE, LOAD, "s_cbranch_scc1 2b"], "use-before-wait", True),
        ([SET, "v_mad_u64_u32 v[4:5], null, v0, v0, v[1:2]"], "unset-register", False),
        (["v_mad_u64_u32 v[4:5], null, v0, v0, v[1:2]"], "unset-register", True),
        ([SET, USE, "v_dual_mov_b32 v4, v0 :: v_dual_mov_b32 v5, v2"], "vopd-parity", False),
        (["v_rcp_f16 v0.l, v0.l", "v_cvt_f32_f16 v1, v0.h"], "trans-use", False),
        (["v_rcp_f16 v0.l, v0.l", "v_cvt_f32_f16 v1, v0.l"], "trans-use", True),
    ],
)
def test_which_reports_are_certain(lines, rule, is_certain):
    (report,) = check(assemble(text(*lines)))
    assert (report.rule, report.is_certain) == (rule, is_certain)


def test_only_generated_code_is_refused_for_a_doubt(monkeypatch):
    monkeypatch.setenv("ASMGEN_CHECK", "1")
    doubtful, backend = text(only_if(SET), only_if(USE)), registry.load_backend("RDNA")
    renderer = backend.make_renderer(Device["RDNA"].renderer.target)
    with pytest.warns(RuntimeWarning, match=r"(?s)example may break.*line 14: unset-register"):
        assert backend.broken_rules(renderer.compiler.compile(doubtful)) == []
    monkeypatch.setattr(RDNALanguage, "render", lambda *_: doubtful)
    with pytest.raises(VerificationError, match="unset-register"):
        renderer.compiler.compile(renderer.render([]))
