// The tables that NCCL looks up by name. It takes the newest version that it knows.
#pragma once

#include "nic/nccl/abi.hpp"

extern "C" {
[[gnu::visibility("default")]] extern weir::nccl::NetTable<8> ncclNetPlugin_v8;  // From NCCL 2.20.
[[gnu::visibility("default")]] extern weir::nccl::NetTable<11> ncclNetPlugin_v11;  // From 2.28.
[[gnu::visibility("default")]] extern weir::nccl::CollNetTable<8> ncclCollNetPlugin_v8;
[[gnu::visibility("default")]] extern weir::nccl::CollNetTable<11> ncclCollNetPlugin_v11;
[[gnu::visibility("default")]] extern weir::nccl::TunerTable<1> ncclTunerPlugin_v1;  // Only 2.20.
[[gnu::visibility("default")]] extern weir::nccl::TunerTable<2> ncclTunerPlugin_v2;  // From 2.21.
[[gnu::visibility("default")]] extern weir::nccl::TunerTable<3> ncclTunerPlugin_v3;  // From 2.22.
[[gnu::visibility("default")]] extern weir::nccl::TunerTable<4> ncclTunerPlugin_v4;  // From 2.24.
}
