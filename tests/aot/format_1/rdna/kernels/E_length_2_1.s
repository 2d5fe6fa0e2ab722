.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
.amdhsa_code_object_version 5

.text
.globl E_length_2_1
.p2align 8
.type E_length_2_1,@function
E_length_2_1:
    s_load_b128            s[0:3], s[0:1], 0
    s_lshl_b32             s4, s15, 1
    s_delay_alu            instid0(SALU_CYCLE_1) | instskip(NEXT) | instid1(VALU_DEP_1)
    v_add_nc_u32_e32       v1, s4, v0
    v_lshlrev_b32_e32      v1, 2, v1
    v_lshl_add_u32         v0, v0, 2, s15
    s_delay_alu            instid0(VALU_DEP_1)
    v_lshlrev_b32_e32      v0, 2, v0
    s_waitcnt              lgkmcnt(0)
    global_load_b32        v1, v1, s[2:3]                               ; data1
    s_waitcnt              vmcnt(0)
    global_store_b32       v0, v1, s[0:1]                               ; data0
    s_endpgm
.Lend_of_E_length_2_1:
.size E_length_2_1, .Lend_of_E_length_2_1-E_length_2_1
; The chip fetches instructions ahead, so s_code_end follows the code.
.p2alignl 7, 0xbf9f0000
.fill 96, 4, 0xbf9f0000

.rodata
.p2align 6
.amdhsa_kernel E_length_2_1
  .amdhsa_wavefront_size32 1
  .amdhsa_workgroup_processor_mode 0
  .amdhsa_float_denorm_mode_32 3
  .amdhsa_next_free_vgpr 2
  .amdhsa_next_free_sgpr 17
  .amdhsa_group_segment_fixed_size 0
  .amdhsa_private_segment_fixed_size 0
  .amdhsa_enable_private_segment 0
  .amdhsa_kernarg_size 24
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
  - .name: !str E_length_2_1
    .symbol: E_length_2_1.kd
    .wavefront_size: 32
    .workgroup_processor_mode: 0
    .vgpr_count: 2
    .sgpr_count: 17
    .group_segment_fixed_size: 0
    .private_segment_fixed_size: 0
    .max_flat_workgroup_size: 2
    .reqd_workgroup_size: [2, 1, 1]
    .kernarg_segment_size: 24
    .kernarg_segment_align: 8
    .args:
      - {.name: !str data0, .offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global}
      - {.name: !str data1, .offset: 8, .size: 8, .value_kind: global_buffer, .address_space: global}
      - {.name: !str data2_length, .offset: 16, .size: 4, .value_kind: by_value}
asmgen.buffer_alignments: [4, 4]
.end_amdgpu_metadata
