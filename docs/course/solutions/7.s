; data0[i] = x[i] / y[i] + z[i], for 30 floats. x, y and z are data1, data2 and data3.

.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
.amdhsa_code_object_version 5

.text
.globl E_10_3
.p2align 8
.type E_10_3,@function
E_10_3:
    s_load_b256        s[0:7], s[0:1], 0        ; the four buffers' addresses
    v_mad_u32_u24      v0, s15, 3, v0           ; i = block * 3 + thread
    v_lshlrev_b32      v0, 2, v0                ; i in bytes
    s_waitcnt          lgkmcnt(0)               ; for the addresses
    global_load_b32    v1, v0, s[4:5]           ; y
    global_load_b32    v2, v0, s[2:3]           ; x
    global_load_b32    v3, v0, s[6:7]           ; z
    s_waitcnt          vmcnt(2)                 ; for y
    v_rcp_f32          v1, v1
    s_waitcnt          vmcnt(1)                 ; for x
    s_waitcnt_depctr   0xfff                    ; for the reciprocal
    v_mul_f32          v2, v2, v1
    s_waitcnt          vmcnt(0)                 ; for z
    v_add_f32          v3, v2, v3
    global_store_b32   v0, v3, s[0:1]
    s_endpgm

; The rest can stay as it is: padding, and what the chip must set up before the kernel starts.
.p2alignl 7, 0xbf9f0000
.fill 96, 4, 0xbf9f0000

.rodata
.p2align 6
.amdhsa_kernel E_10_3
  .amdhsa_wavefront_size32 1
  .amdhsa_workgroup_processor_mode 0
  .amdhsa_float_denorm_mode_32 3
  .amdhsa_next_free_vgpr 8
  .amdhsa_next_free_sgpr 17
  .amdhsa_kernarg_size 32
  .amdhsa_user_sgpr_count 15
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
.end_amdhsa_kernel
