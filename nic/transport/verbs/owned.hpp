// Ownership of libibverbs' objects.
#pragma once

#include <infiniband/verbs.h>

#include <memory>

namespace weir::host::verbs {

template <typename Object, auto kDestroy>
struct Destroy {
  void operator()(Object* object) const { kDestroy(object); }
};
template <typename Object, auto kDestroy>
using Owned = std::unique_ptr<Object, Destroy<Object, kDestroy>>;

}  // namespace weir::host::verbs
