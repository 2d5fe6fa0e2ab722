.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
.amdhsa_code_object_version 5

.text
.globl E_3
.p2align 8
.type E_3,@function
E_3:
    s_load_b64             s[0:1], s[0:1], 0
    v_lshlrev_b32_e32      v0, 1, v0
    s_waitcnt              lgkmcnt(0)
    global_load_u16        v1, v0, s[0:1]                               ; data0
    s_waitcnt              vmcnt(0)
    v_lshlrev_b32_e32      v1, 16, v1
    s_delay_alu            instid0(VALU_DEP_1) | instskip(NEXT) | instid1(VALU_DEP_1)
    v_xor_b32_e32          v2, 0x80000000, v1
    v_lshrrev_b32_e32      v3, 16, v2
    s_delay_alu            instid0(VALU_DEP_1) | instskip(NEXT) | instid1(VALU_DEP_1)
    v_and_b32_e32          v3, 1, v3
    v_add3_u32             v2, v2, 0x7fff, v3
    s_delay_alu            instid0(VALU_DEP_1) | instskip(SKIP_1) | instid1(VALU_DEP_1)
    v_lshrrev_b32_e32      v2, 16, v2
    v_cmp_neq_f32_e64      s2, -v1, -v1
    v_cndmask_b32_e64      v1, v2, 0x7fff, s2
    global_store_b16       v0, v1, s[0:1]                               ; data0
    s_endpgm
.Lend_of_E_3:
.size E_3, .Lend_of_E_3-E_3
; The chip fetches instructions ahead, so s_code_end follows the code.
.p2alignl 7, 0xbf9f0000
.fill 96, 4, 0xbf9f0000

.rodata
.p2align 6
.amdhsa_kernel E_3
  .amdhsa_wavefront_size32 1
  .amdhsa_workgroup_processor_mode 0
  .amdhsa_float_denorm_mode_32 3
  .amdhsa_next_free_vgpr 4
  .amdhsa_next_free_sgpr 16
  .amdhsa_group_segment_fixed_size 0
  .amdhsa_private_segment_fixed_size 0
  .amdhsa_enable_private_segment 0
  .amdhsa_kernarg_size 8
  .amdhsa_user_sgpr_count 15
  .amdhsa_user_sgpr_dispatch_ptr 0
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_system_sgpr_workgroup_id_y 0
  .amdhsa_system_sgpr_workgroup_id_z 0
  .amdhsa_system_vgpr_workitem_id 0
.end_amdhsa_kernel

.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.target: amdgcn-amd-amdhsa--gfx1100
amdhsa.kernels:
  - .name: !str E_3
    .symbol: E_3.kd
    .wavefront_size: 32
    .workgroup_processor_mode: 0
    .vgpr_count: 4
    .sgpr_count: 16
    .group_segment_fixed_size: 0
    .private_segment_fixed_size: 0
    .max_flat_workgroup_size: 3
    .reqd_workgroup_size: [3, 1, 1]
    .kernarg_segment_size: 8
    .kernarg_segment_align: 8
    .args:
      - {.name: !str data0, .offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global}
asmgen.buffer_alignments: [2]
.end_amdgpu_metadata
