// All that differs between the releases of DPDK that Weir builds with.
#pragma once

#include <rte_telemetry.h>
#include <rte_version.h>

#include <cstdint>

namespace weir::pipeline {

inline void add_telemetry_number(rte_tel_data* to, const char* key, uint64_t number) {
#if RTE_VERSION >= RTE_VERSION_NUM(23, 3, 0, 0)
  rte_tel_data_add_dict_uint(to, key, number);
#else
  rte_tel_data_add_dict_u64(to, key, number);
#endif
}

}  // namespace weir::pipeline
