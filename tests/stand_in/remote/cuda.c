/* The part of the CUDA driver API that a host may use. Any other function fails to link.
 * cuda.h turns a name such as cuMemAlloc into that of its symbol, cuMemAlloc_v2.
 */
#include <cuda.h>

#include "channel.h"

CUresult cuInit(unsigned flags) { FORWARD(WORD(flags)); }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { FORWARD(RESULT(device), WORD(ordinal)); }
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    FORWARD(RESULT(context), WORD(device));
}
CUresult cuDevicePrimaryCtxRelease(CUdevice device) { FORWARD(WORD(device)); }
CUresult cuCtxPushCurrent(CUcontext context) { FORWARD(WORD(context)); }
CUresult cuCtxPopCurrent(CUcontext *context) { FORWARD(RESULT(context)); }
CUresult cuCtxSynchronize(void) { return forward(__func__, NULL, 0); }

CUresult cuGetErrorName(CUresult error, const char **name) {
    *name = error == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : NULL;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE; /* As for a code that it lacks. */
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) { FORWARD(RESULT(address), WORD(size)); }
CUresult cuMemFree(CUdeviceptr address) { FORWARD(WORD(address)); }
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size) {
    FORWARD(WORD(to), IN(from, size), WORD(size));
}
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) {
    FORWARD(OUT(to, size), WORD(from), WORD(size));
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    FORWARD(WORD(to), WORD(from), WORD(size), WORD(stream));
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    FORWARD(RESULT(module), STRING(image));
}
CUresult cuModuleUnload(CUmodule module) { FORWARD(WORD(module)); }
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    FORWARD(RESULT(function), WORD(module), STRING(name));
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    FORWARD(WORD(function), WORD(attribute), WORD(value));
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra) {
    if (!extra || extra[0] != CU_LAUNCH_PARAM_BUFFER_POINTER ||
        extra[2] != CU_LAUNCH_PARAM_BUFFER_SIZE || extra[4] != CU_LAUNCH_PARAM_END) {
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    FORWARD(WORD(function), WORD(grid_x), WORD(grid_y), WORD(grid_z), WORD(block_x), WORD(block_y),
            WORD(block_z), WORD(shared_bytes), WORD(stream), WORD(parameters),
            {KIND_LAUNCH_BUFFER, *(size_t *)extra[3], extra[1]});
}
