// The instructions whose every pair is put to llc, in the notation of wait_state_llc.hpp.
//
// They meet in v0, s[0:1], VCC, EXEC and M0. Other registers are read from v100 and s20 on, and written from v200
// and s40 on. So most pairs narrowly miss a rule: by the register, by its role or by the class of instruction.
#pragma once

#include <string_view>

namespace attest::executor {

inline constexpr std::string_view kOnBoth[] = {
    // The VALU
    "v0 = V_ADD_F32_e32 v100, v101",
    "v4 = V_ADD_F32_e32 v4, v101",
    "v200 = V_ADD_F32_e32 v100, v0",
    "v200 = V_ADD_F32_e32 v3, v101",
    "v200 = V_ADD_F32_e32 s1, v101",
    "v200 = V_ADD_F32_e32 s2, v101",
    "v200 = V_ADD_F32_e32 $vcc_lo, v101",
    "v200 = V_ADD_F32_e32 $exec_hi, v101",
    "v0 = V_FMAC_F32_e32 v100, v101, v0",
    "v200:201 = V_FMA_F64_e64 0, v100:101, 0, v100:101, 0, v100:101, 0, 0",
    "a0 = V_ACCVGPR_WRITE_B32_e64 v100",
    "v200 = V_ACCVGPR_READ_B32_e64 a0",
    "v202, v0 = V_SWAP_B32 v0, v202",
    "v0:1 = V_PK_MUL_F32 8, v100:101, 8, v100:101, 0, 0, 0, 0, 0",
    "v0 = V_EXP_F32_e32 v100",
    "v200 = V_RCP_F32_e32 v0",
    "v0:1 = V_SQRT_F64_e32 v100:101",
    "v0 = V_DOT2_F32_F16 8, v100, 8, v101, 8, v0, 0, 0, 0, 0, 0",
    "v200 = V_DOT2_F32_F16 8, v0, 8, v101, 8, v102, 0, 0, 0, 0, 0",
    "v0 = V_DOT4C_I32_I8_e32 v100, v101, v0",
    // Parts of a register
    "v0 = V_MOV_B32_sdwa 0, v100, 0, 5, 0, 6",
    "v0 = V_MOV_B32_sdwa 0, v100, 0, 6, 0, 5",
    "v0 = V_MOV_B32_sdwa 0, v100, 0, 4, 2, 6, implicit v0(tied-def 0)",
    "v0 = V_FMA_F16_gfx9_e64 8, v100, 0, v101, 0, v102, 0, 0, 0",
    "v0 = V_FMA_F16_gfx9_e64 4, v100, 0, v101, 0, v102, 0, 0, 0",
    "v0 = V_CVT_PK_FP8_F32_e64 8, v100, 0, v101, v0, 0",
    "v0 = V_CVT_PK_FP8_F32_e64 0, v100, 0, v101, v0, 0",
    "v0 = V_CVT_SR_FP8_F32_e64 0, v100, 0, v101, 4, v0, 0",
    // Across lanes
    "v200 = V_MOV_B32_dpp v200, v0, 273, 15, 15, 0",
    "v0 = V_MOV_B32_dpp v0, v100, 273, 15, 15, 0",
    "v200 = V_ADD_F32_dpp v200, 0, v100, 0, v0, 273, 15, 15, 0",
    "s0 = V_READFIRSTLANE_B32 v0",
    "s40 = V_READLANE_B32 v100, s0",
    "s40 = V_READLANE_B32 v0, 1",
    "v200 = V_WRITELANE_B32 1, s0, v200",
    "v200 = V_WRITELANE_B32 s0, 1, v200",
    // Masks
    "s0:1 = V_CMP_EQ_U32_e64 v100, v101",
    "V_CMP_EQ_U32_e32 v100, v101, implicit-def $vcc",
    "s40:41 = V_CMPX_EQ_U32_e64 v100, v101, implicit-def $exec",
    "v200, $vcc = V_DIV_SCALE_F32_e64 0, v100, 0, v101, 0, v100, 0, 0",
    "v200 = V_DIV_FMAS_F32_e64 0, v100, 0, v101, 0, v102, 0, 0, implicit $vcc",
    "v200 = V_CNDMASK_B32_e64 0, v100, 0, v101, s0:1",
    "v200 = V_ADDC_U32_e32 v100, v101, implicit-def $vcc, implicit $vcc",
    // The scalar unit
    "$m0 = S_MOV_B32 s0",
    "s0 = S_MOV_B32 s20",
    "$exec = S_MOV_B64 s20:21",
    "s40 = S_LOAD_DWORD_IMM s0:1, 0, 0",
    "s40 = S_MOVRELS_B32 s20, implicit $m0",
    "S_SENDMSG 1, implicit $exec, implicit $m0",
    "S_SETREG_B32 s20, 2305, implicit-def $mode, implicit $mode",  // the fp32 denormal mode
    "S_SETREG_B32 s20, 1793, implicit-def $mode, implicit $mode",  // VSKIP
    "s40 = S_GETREG_B32 2305, implicit $mode",
    "s40 = S_GETREG_B32 2306, implicit $mode",
    // Memory
    "v200 = BUFFER_LOAD_DWORD_OFFEN v0, s20:23, 0, 0, 0, 0",
    "v200 = BUFFER_LOAD_DWORD_OFFEN v100, s0:3, 0, 0, 0, 0",
    "v0 = BUFFER_LOAD_DWORD_OFFEN v100, s20:23, s1, 0, 0, 0",
    "BUFFER_LOAD_DWORD_LDS_OFFEN v100, s20:23, 0, 0, 0, 0, implicit $m0",
    "GLOBAL_LOAD_LDS_DWORD_SADDR s0:1, v100, 0, 0, implicit $m0",
    "BUFFER_STORE_DWORDX4_OFFEN v0:3, v100, s20:23, 0, 0, 0, 0",
    "BUFFER_STORE_DWORDX4_OFFEN v0:3, v100, s20:23, s24, 0, 0, 0",
    "BUFFER_STORE_DWORDX2_OFFEN v0:1, v100, s20:23, 0, 0, 0, 0",
    "GLOBAL_STORE_DWORDX3 v100:101, v0:2, 0, 0",
    "GLOBAL_STORE_DWORDX4 v0:1, v100:103, 0, 0",
    "GLOBAL_ATOMIC_CMPSWAP_X2 v100:101, v0:3, 0, 0",
    "SCRATCH_STORE_DWORDX4 v0:3, v100, 0, 0, implicit $flat_scr",
    "DS_WRITE_B128_gfx9 v100, v0:3, 0, 0",
    "v0 = DS_READ_B32_gfx9 v100, 0, 0",
    "v200 = DS_READ_ADDTID_B32 0, 0, implicit $m0",
    // XDL, of 2, 4, 8 and 16 passes
    "v0:3 = V_MFMA_F32_4X4X4F16_vgprcd_e64 v100:101, v102:103, v0:3, 0, 0, 0",
    "v0:3 = V_MFMA_F32_16X16X16F16_vgprcd_e64 v100:101, v102:103, v0:3, 0, 0, 0",
    "v0:15 = V_MFMA_F32_32X32X8F16_mac_vgprcd_e64 v100:101, v102:103, v0:15, 0, 0, 0",
    "v0:31 = V_MFMA_F32_32X32X4F16_mac_vgprcd_e64 v100:101, v102:103, v0:31, 0, 0, 0",
    "a0:3 = V_MFMA_F32_16X16X16F16_e64 v0:1, v102:103, a0:3, 0, 0, 0",
    "v200:203 = V_MFMA_F32_16X16X16F16_vgprcd_e64 v100:101, v2:3, 0, 0, 0, 0",
    "v200:203 = V_MFMA_F32_16X16X16F16_vgprcd_e64 v100:101, v102:103, v2:5, 0, 0, 0",
    "v0:3 = V_MFMA_F32_16X16X16F16_vgprcd_e64 v100:101, v102:103, 0, 0, 0, 0",
    "v200:203 = V_MFMA_F32_4X4X4F16_vgprcd_e64 v100:101, v102:103, v0:3, 0, 0, 0",
    "v200:215 = V_MFMA_F32_32X32X8F16_vgprcd_e64 v100:101, v102:103, v0:15, 0, 0, 0",
    "v200:231 = V_MFMA_F32_32X32X4F16_vgprcd_e64 v100:101, v102:103, v0:31, 0, 0, 0",
    "v0:3 = V_SMFMAC_F32_16X16X32_F16_e64 v100:101, v104:107, v102, 0, 0, v0:3",
    "v200:203 = V_SMFMAC_F32_16X16X32_F16_e64 v100:101, v104:107, v0, 0, 0, v200:203",
    // fp32 and fp64
    "v0:3 = V_MFMA_F32_4X4X1F32_vgprcd_e64 v100, v101, v0:3, 0, 0, 0",
    "v0:3 = V_MFMA_F32_16X16X4F32_vgprcd_e64 v100, v101, v0:3, 0, 0, 0",
    "v0:15 = V_MFMA_F32_32X32X2F32_mac_vgprcd_e64 v100, v101, v0:15, 0, 0, 0",
    "v200:203 = V_MFMA_F32_16X16X4F32_vgprcd_e64 v0, v101, 0, 0, 0, 0",
    "v200:203 = V_MFMA_F32_16X16X4F32_vgprcd_e64 v100, v101, v0:3, 0, 0, 0",
    "v0:1 = V_MFMA_F64_4X4X4F64_vgprcd_e64 v100:101, v102:103, v0:1, 0, 0, 0",
    "v0:7 = V_MFMA_F64_16X16X4F64_mac_vgprcd_e64 v100:101, v102:103, v0:7, 0, 0, 0",
};

inline constexpr std::string_view kOnGfx950[] = {
    "v0, v202 = V_PERMLANE16_SWAP_B32_e32 v0, v202",
    "v202, v0 = V_PERMLANE32_SWAP_B32_e32 v202, v0",
    "v0 = V_CVT_SCALEF32_PK_FP8_F32_e64 8, v100, 0, v101, 0, v102, v0, 0",
    "v0 = V_CVT_SCALEF32_PK_FP4_F32_e64 0, v100, 0, v101, 0, v102, v0, 0",
    "v0 = V_CVT_SCALEF32_PK_FP4_F32_e64 0, v100, 0, v101, 4, v102, v0, 0",
    "v0 = V_CVT_SCALEF32_SR_PK_FP4_F32_e64 0, v100:101, 0, v102, 0, v103, v0, 0",
    "v0 = V_CVT_SCALEF32_SR_FP8_F32_e64 0, v100, 0, v101, 4, v102, v0, 0",
    "v0:1 = V_CVT_SCALEF32_PK_F32_FP4_e64 4, v100, 0, v101, 0",
    "v200:203 = V_MFMA_SCALE_F32_16X16X128_F8F6F4_f8_f8_vgprcd_e64 v100:107, v100:107, 0, 0, 0, v0, v101, 0, 0",
};

// Every other matrix opcode, or one of each family that differs only in its 8-bit formats, for its passes.
inline constexpr std::string_view kMatricesOnBoth[] = {
    "v0:31 = V_MFMA_F32_32X32X1F32_vgprcd_e64 v100, v101, 0, 0, 0, 0",
    "v0:15 = V_MFMA_F32_16X16X1F32_vgprcd_e64 v100, v101, 0, 0, 0, 0",
    "v0:15 = V_MFMA_F32_16X16X4F16_vgprcd_e64 v100:101, v100:101, 0, 0, 0, 0",
    "v0:31 = V_MFMA_F32_32X32X4BF16_1K_vgprcd_e64 v100:101, v100:101, 0, 0, 0, 0",
    "v0:15 = V_MFMA_F32_16X16X4BF16_1K_vgprcd_e64 v100:101, v100:101, 0, 0, 0, 0",
    "v0:3 = V_MFMA_F32_4X4X4BF16_1K_vgprcd_e64 v100:101, v100:101, 0, 0, 0, 0",
    "v0:15 = V_MFMA_F32_32X32X8BF16_1K_vgprcd_e64 v100:101, v100:101, 0, 0, 0, 0",
    "v0:3 = V_MFMA_F32_16X16X16BF16_1K_vgprcd_e64 v100:101, v100:101, 0, 0, 0, 0",
    "v0:31 = V_MFMA_I32_32X32X4I8_vgprcd_e64 v100, v101, 0, 0, 0, 0",
    "v0:15 = V_MFMA_I32_16X16X4I8_vgprcd_e64 v100, v101, 0, 0, 0, 0",
    "v0:3 = V_MFMA_I32_4X4X4I8_vgprcd_e64 v100, v101, 0, 0, 0, 0",
    "v0:15 = V_MFMA_I32_32X32X16I8_vgprcd_e64 v100:101, v100:101, 0, 0, 0, 0",
    "v0:3 = V_MFMA_I32_16X16X32I8_vgprcd_e64 v100:101, v100:101, 0, 0, 0, 0",
    "v0:15 = V_MFMA_F32_32X32X16_FP8_BF8_vgprcd_e64 v100:101, v100:101, 0, 0, 0, 0",
    "v0:3 = V_MFMA_F32_16X16X32_FP8_FP8_vgprcd_e64 v100:101, v100:101, 0, 0, 0, 0",
    "v0:15 = V_SMFMAC_F32_32X32X16_BF16_e64 v100:101, v104:107, v102, 0, 0, v0:15",
    "v0:3 = V_SMFMAC_I32_16X16X64_I8_e64 v100:101, v104:107, v102, 0, 0, v0:3",
    "v0:15 = V_SMFMAC_F32_32X32X32_FP8_FP8_e64 v100:101, v104:107, v102, 0, 0, v0:15",
};

inline constexpr std::string_view kMatricesOnGfx942[] = {
    "v0:3 = V_MFMA_F32_16X16X8XF32_vgprcd_e64 v100:101, v100:101, 0, 0, 0, 0",
    "v0:15 = V_MFMA_F32_32X32X4XF32_vgprcd_e64 v100:101, v100:101, 0, 0, 0, 0",
};

inline constexpr std::string_view kMatricesOnGfx950[] = {
    "v0:3 = V_MFMA_F32_16X16X32_F16_vgprcd_e64 v100:103, v100:103, 0, 0, 0, 0",
    "v0:15 = V_MFMA_F32_32X32X16_F16_vgprcd_e64 v100:103, v100:103, 0, 0, 0, 0",
    "v0:3 = V_MFMA_F32_16X16X32_BF16_vgprcd_e64 v100:103, v100:103, 0, 0, 0, 0",
    "v0:15 = V_MFMA_F32_32X32X16_BF16_vgprcd_e64 v100:103, v100:103, 0, 0, 0, 0",
    "v0:3 = V_MFMA_I32_16X16X64_I8_vgprcd_e64 v100:103, v100:103, 0, 0, 0, 0",
    "v0:15 = V_MFMA_I32_32X32X32_I8_vgprcd_e64 v100:103, v100:103, 0, 0, 0, 0",
    "v0:3 = V_MFMA_F32_16X16X128_F8F6F4_f8_f8_vgprcd_e64 v100:107, v100:107, 0, 0, 1",
    "v0:3 = V_MFMA_F32_16X16X128_F8F6F4_f4_f8_vgprcd_e64 v100:103, v100:107, 0, 4, 1",
    "v0:3 = V_MFMA_F32_16X16X128_F8F6F4_f6_f4_vgprcd_e64 v100:105, v100:103, 0, 2, 4",
    "v0:15 = V_MFMA_F32_32X32X64_F8F6F4_f8_f6_vgprcd_e64 v100:107, v100:105, 0, 0, 3",
    "v0:15 = V_MFMA_F32_32X32X64_F8F6F4_f6_f6_vgprcd_e64 v100:105, v100:105, 0, 3, 2",
    "v0:3 = V_MFMA_SCALE_F32_16X16X128_F8F6F4_f4_f4_vgprcd_e64 v100:103, v100:103, 0, 4, 4, v100, v101, 0, 0",
    "v0:15 = V_MFMA_SCALE_F32_32X32X64_F8F6F4_f8_f8_vgprcd_e64 v100:107, v100:107, 0, 0, 0, v100, v101, 0, 0",
    "v0:15 = V_MFMA_SCALE_F32_32X32X64_F8F6F4_f4_f4_vgprcd_e64 v100:103, v100:103, 0, 4, 4, v100, v101, 0, 0",
    "v0:3 = V_SMFMAC_F32_16X16X64_F16_e64 v100:103, v104:111, v102, 0, 0, v0:3",
    "v0:15 = V_SMFMAC_F32_32X32X32_BF16_e64 v100:103, v104:111, v102, 0, 0, v0:15",
    "v0:3 = V_SMFMAC_I32_16X16X128_I8_e64 v100:103, v104:111, v102, 0, 0, v0:3",
    "v0:15 = V_SMFMAC_F32_32X32X64_FP8_FP8_e64 v100:103, v104:111, v102, 0, 0, v0:15",
};

}  // namespace attest::executor
