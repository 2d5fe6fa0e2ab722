"""Whole texts: the descriptor, the metadata, and a file that both loaders can use."""

import json
import struct

import pytest
from tinygrad.runtime.autogen.amdgpu_kd import llvm_amdhsa_kernel_descriptor_t
from tinygrad.runtime.support.elf import elf_loader

from asmgen_targets.rdna.assembler import assemble
from asmgen_targets.rdna.assembler.header import Argument, buffer_alignments, symbol_name
from asmgen_targets.rdna.chips import CHIPS
from tests.rdna.assembler.kernels import add_scalar, text_around
from tests.rdna.assembler.oracle import assert_same_as_llvm, sections_of
from tests.toolchain import run_llvm

GENERATIONS = ["gfx1100", "gfx1201"]
# Texts, each with its kernel's first word. The second kernel starts well into its section.
LOADED = [
    (add_scalar("gfx1100"), b"\x00\x01\x08\xf4"),
    (add_scalar("gfx1201").replace(".text\n", ".text\ns_endpgm\n"), b"\x00\x41\x00\xf4"),
]


@pytest.mark.parametrize("chip", CHIPS)
def test_each_chip(chip):
    assert_same_as_llvm(add_scalar(chip))


@pytest.mark.parametrize("chip", GENERATIONS)
@pytest.mark.parametrize(
    "changes",
    [
        {"vgprs": 0, "sgprs": 0, "arguments": (), "block": None, "user_sgprs": 2},
        {"vgprs": 256, "sgprs": 106, "lds_bytes": 65536, "scratch_bytes": 70000},
        {"vgprs": 9, "uses_dispatch_pointer": True, "block_is_exact": False, "name": "k" * 300},
        {"block_index_axes": 3, "thread_index_axes": 2, "user_sgprs": 13, "block": (4, 8, 1)},
        {"arguments": tuple(Argument(f"data{n}", 8 * n, 8, 4) for n in range(40))},
    ],
)
def test_descriptions(chip, changes):
    assert_same_as_llvm(text_around("s_endpgm", chip, **changes))


@pytest.mark.parametrize("chip", GENERATIONS)
def test_each_other_descriptor_directive(chip):
    names = "fp16_overflow forward_progress uses_dynamic_stack system_sgpr_workgroup_info "
    names += "user_sgpr_queue_ptr user_sgpr_dispatch_id user_sgpr_private_segment_size "
    names += "float_round_mode_32 float_round_mode_16_64 float_denorm_mode_16_64 "
    names += "exception_fp_ieee_invalid_op exception_fp_ieee_overflow exception_int_div_zero"
    settings = [f"{name} 1" for name in names.split()] + ["memory_ordered 0"]
    settings += (
        ["dx10_clamp 0", "ieee_mode 0"] if chip == "gfx1100" else ["round_robin_scheduling 1"]
    )
    text = text_around("s_endpgm", chip).replace(".amdhsa_user_sgpr_count 15", "")
    for setting in settings:
        assert_same_as_llvm(text.replace(".end_amdhsa", f".amdhsa_{setting}\n.end_amdhsa"))


@pytest.mark.parametrize("chip", GENERATIONS)
def test_labels_comments_and_the_longest_branches(chip):
    body = """\
        .Ltop: s_nop 0 // a comment
        .fill 32766, 4, 0xbf800000
        s_cbranch_scc1 .Ltop ; another
        s_branch .Lbottom\r
        .fill 32765, 4, 0xbf800000
        .long 0xbf800000, -1082130432
        .Lbottom:
        s_cbranch_execz .Lbottom
        .p2align 6
        s_endpgm"""
    assert_same_as_llvm(text_around(body, chip))


@pytest.mark.parametrize("chip", GENERATIONS)
def test_the_text_that_llvm_prints(chip):
    module = """
        define amdgpu_kernel void @y(ptr addrspace(1) %out, float %n, i64 %count) {
        start:
          br label %loop
        loop:
          %index = phi i64 [0, %start], [%next, %loop]
          %address = getelementptr float, ptr addrspace(1) %out, i64 %index
          %old = load volatile float, ptr addrspace(1) %address
          %new = fdiv float %old, %n
          store float %new, ptr addrspace(1) %address
          %next = add i64 %index, 1
          %more = icmp ult i64 %next, %count
          br i1 %more, label %loop, label %end
        end:
          ret void
        }"""
    options = "-mtriple=amdgcn-amd-amdhsa", f"-mcpu={chip}"
    assert_same_as_llvm(run_llvm("llc", *options, stdin=module.encode()).stdout.decode())


@pytest.mark.parametrize(
    "name", ["n", "v0", "123", "", "a b;c", 'x"\ns_endpgm\n.end_amdgpu_metadata', "é: {1}", ".text"]
)
def test_an_odd_name_stays_a_name(name):
    text = text_around("s_endpgm", name=name, arguments=(Argument(name, 0, 8, 16),))
    sections = sections_of(assert_same_as_llvm(text))
    assert sections[".text"] == sections_of(assemble(text_around("s_endpgm")))[".text"]
    assert sections[".dynstr"].decode().split("\0")[2] == f"{symbol_name(name)}.kd"
    assert buffer_alignments(text) == [16]


@pytest.mark.parametrize(("text", "first"), LOADED, ids=GENERATIONS)
def test_as_tinygrad_loads_it(text, first):
    image, sections, relocations = elf_loader(assert_same_as_llvm(text))
    (address,) = (section.header.sh_addr for section in sections if section.name == ".rodata")
    descriptor = llvm_amdhsa_kernel_descriptor_t.from_buffer_copy(image[address : address + 64])
    entry = address + descriptor.kernel_code_entry_byte_offset
    assert not relocations
    assert (address % 64, entry % 256, descriptor.kernarg_size) == (0, 0, 24)
    assert image[entry : entry + 4] == first


@pytest.mark.parametrize(("text", "first"), LOADED, ids=GENERATIONS)
def test_as_rocm_loads_it(text, first):
    """The steps of ROCR-Runtime's `LoadCodeObject`, on what llvm-readobj finds in the file."""
    binary = assemble(text)
    options = "--elf-output-style=JSON", "--file-header", "--program-headers", "--dyn-syms", "-"
    result = run_llvm("llvm-readobj", *options, stdin=binary)
    assert result.stderr == b""
    (file,) = json.loads(result.stdout)
    assert file["ElfHeader"]["Ident"]["ABIVersion"] == 3
    assert file["ElfHeader"]["SectionHeaderOffset"] + 64 * 12 == len(binary)

    segments = [each["ProgramHeader"] for each in file["ProgramHeaders"]]
    loaded = [segment for segment in segments if segment["Type"]["Name"] == "PT_LOAD"]
    memory = bytearray(loaded[-1]["VirtualAddress"] + loaded[-1]["MemSize"])
    for segment in loaded:
        start, offset, size = segment["VirtualAddress"], segment["Offset"], segment["FileSize"]
        memory[start : start + size] = binary[offset : offset + size]
    symbols = {each["Symbol"]["Name"]["Name"]: each["Symbol"] for each in file["DynamicSymbols"]}
    descriptor = symbols["example.kd"]
    assert (descriptor["Type"]["Name"], descriptor["Binding"]["Name"]) == ("Object", "Global")
    entry = descriptor["Value"] + struct.unpack_from("<q", memory, descriptor["Value"] + 16)[0]
    assert entry == symbols["example"]["Value"]
    assert memory[entry : entry + 4] == first
    (note,) = (segment for segment in segments if segment["Type"]["Name"] == "PT_NOTE")
    assert binary[note["Offset"] :][: note["FileSize"]] == sections_of(binary)[".note"]
