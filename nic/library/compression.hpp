// Which calls are compressed, and how the C API names that.
#pragma once

#include <weir/weir.h>

#include <cstddef>
#include <cstdint>

#include "dataplane/wire/weir/call.hpp"
#include "nic/library/variable.hpp"

namespace weir::host {

// A weir_op may carry a weir_format, which is 0 if it has none. Both are as the caller gave them.
struct OpWithFormat {
  static OpWithFormat unpack(int packed);
  int pack() const;

  int op = 0;
  int format = 0;
};

weir_format format_of(wire::Encoding encoding);

// These throw Error, which names the cause.
wire::Encoding parse_compression(const Variable& variable);
// A call's own format must suit it. With a format of 0, the job's applies if it does and pays.
wire::Encoding choose_encoding(const wire::Call& call, uint16_t world, int format,
                               wire::Encoding of_job);
void round_with_feedback(void* buffer, float* residual, size_t count, int dtype, int format);

}  // namespace weir::host
