/* The part of HIP that a host may use. Any other function fails to link. */
#define __HIP_PLATFORM_AMD__
#include <elf.h>
#include <hip/hip_runtime_api.h>

#include "channel.h"

hipError_t hipInit(unsigned flags) { FORWARD(WORD(flags)); }
hipError_t hipGetDevice(int *device) { FORWARD(RESULT(device)); }
hipError_t hipSetDevice(int device) { FORWARD(WORD(device)); }
hipError_t hipDeviceSynchronize(void) { return forward(__func__, NULL, 0); }

const char *hipGetErrorName(hipError_t error) {
    return error == hipErrorOutOfMemory ? "hipErrorOutOfMemory" : "hipErrorUnknown";
}

hipError_t hipMalloc(void **address, size_t size) { FORWARD(RESULT(address), WORD(size)); }
hipError_t hipFree(void *address) { FORWARD(WORD(address)); }
hipError_t hipMemcpyHtoD(hipDeviceptr_t to, void *from, size_t size) {
    FORWARD(WORD(to), IN(from, size), WORD(size));
}
hipError_t hipMemcpyDtoH(void *to, hipDeviceptr_t from, size_t size) {
    FORWARD(OUT(to, size), WORD(from), WORD(size));
}
hipError_t hipMemcpyDtoD(hipDeviceptr_t to, hipDeviceptr_t from, size_t size) {
    FORWARD(WORD(to), WORD(from), WORD(size));
}

/* The image comes with no size, so it is read in place to find where its section table ends. */
hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
    const Elf64_Ehdr *elf = image;
    if (memcmp(elf->e_ident, ELFMAG, SELFMAG)) return hipErrorInvalidImage;
    FORWARD(RESULT(module), IN(image, elf->e_shoff + elf->e_shnum * sizeof(Elf64_Shdr)),
            WORD(elf->e_shoff + elf->e_shnum * sizeof(Elf64_Shdr)));
}
hipError_t hipModuleUnload(hipModule_t module) { FORWARD(WORD(module)); }
hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) {
    FORWARD(RESULT(function), WORD(module), STRING(name));
}

/* The header says to use `extra`, and the runtime takes its entries in this order only. */
hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y,
                                 unsigned grid_z, unsigned block_x, unsigned block_y,
                                 unsigned block_z, unsigned shared_bytes, hipStream_t stream,
                                 void **parameters, void **extra) {
    if (parameters || !extra || extra[0] != HIP_LAUNCH_PARAM_BUFFER_POINTER ||
        extra[2] != HIP_LAUNCH_PARAM_BUFFER_SIZE || extra[4] != HIP_LAUNCH_PARAM_END) {
        return hipErrorInvalidValue;
    }
    FORWARD(WORD(function), WORD(grid_x), WORD(grid_y), WORD(grid_z), WORD(block_x), WORD(block_y),
            WORD(block_z), WORD(shared_bytes), WORD(stream), IN(extra[1], *(size_t *)extra[3]),
            WORD(*(size_t *)extra[3]));
}
