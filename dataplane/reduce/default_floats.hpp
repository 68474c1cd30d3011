// IEEE arithmetic on a caller's thread.
#pragma once

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include <cstdint>

namespace weir::reduce {

// The program may have set its thread to flush denormals, to round another way or to trap. While
// this lives, the thread does none of that. Unlike fesetenv(), it takes only a few cycles.
class DefaultFloats {
 public:
  DefaultFloats() {
    if (is_changed()) write(kDefault);
  }
  DefaultFloats(const DefaultFloats&) = delete;
  DefaultFloats& operator=(const DefaultFloats&) = delete;
  ~DefaultFloats() {
    if (is_changed()) write(before_);
  }

 private:
#ifdef __x86_64__
  static constexpr uint64_t kDefault = 0x1f80;
  static constexpr uint64_t kStatusBits = 0x3f;
  static uint64_t read() { return _mm_getcsr(); }
  static void write(uint64_t control) { _mm_setcsr(static_cast<unsigned>(control)); }
#else
  static constexpr uint64_t kDefault = 0;
  static constexpr uint64_t kStatusBits = 0;
  static uint64_t read() {
    uint64_t control = 0;
    asm volatile("mrs %0, fpcr" : "=r"(control));
    return control;
  }
  static void write(uint64_t control) { asm volatile("msr fpcr, %0" : : "r"(control) : "memory"); }
#endif

  bool is_changed() const { return (before_ & ~kStatusBits) != kDefault; }

  const uint64_t before_ = read();
};

}  // namespace weir::reduce
