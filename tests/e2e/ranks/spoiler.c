/* Preloaded, it flips one bit in the last value of every float allreduce. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <weir/weir.h>

weir_status weir_allreduce(weir_comm* comm, const void* send, void* recv, size_t count,
                           weir_dtype dtype, weir_op op) {
  __typeof__(weir_allreduce)* real = dlsym(RTLD_NEXT, "weir_allreduce");
  const weir_status status = real(comm, send, recv, count, dtype, op);
  if (dtype == WEIR_F32) ((unsigned char*)recv)[(count - 1) * sizeof(float)] ^= 1;
  return status;
}
