#ifndef HOSTWAVE_TESTS_FUZZ_FUZZ_H_
#define HOSTWAVE_TESTS_FUZZ_FUZZ_H_

#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "absl/strings/string_view.h"

namespace hostwave {

// Each fuzzer defines this.
void Fuzz(absl::string_view text);

inline void Require(bool property) {
  if (!property) std::abort();
}

}  // namespace hostwave

// Defined here, since a fuzzer is one source file.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  hostwave::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}

#endif  // HOSTWAVE_TESTS_FUZZ_FUZZ_H_
