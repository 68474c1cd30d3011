#include "dataplane/aggregate/io.hpp"

#include "dataplane/aggregate/result_batch.hpp"

namespace weir::aggregate {

void LaneIo::send_results(ResultBatch& batch) {
  for (uint16_t child = 0; child < batch.child_count(); ++child) {
    batch.for_child(child, nullptr, [&](size_t index, const wire::Header& header, uint32_t bytes) {
      send_result(batch.path(child), header, batch.buffer(index), bytes);
    });
  }
}

}  // namespace weir::aggregate
