#ifndef HOSTWAVE_LIB_BASE_JSON_SCANNER_H_
#define HOSTWAVE_LIB_BASE_JSON_SCANNER_H_

#include <array>
#include <cstddef>

#include "absl/strings/string_view.h"

namespace hostwave {

// Tracks strings and bracket depth in JSON text; resumable at any byte.
struct JsonScanner {
  // Moves to the next bracket or comma outside a string; false at the end.
  bool Next(absl::string_view text) {
    static constexpr auto kIsStructural = [] {
      std::array<bool, 256> is_structural{};
      for (const unsigned char c : absl::string_view("\"\\{}[],"))
        is_structural[c] = true;
      return is_structural;
    }();
    for (size_t i = position;; ++i) {
      while (i < text.size() &&
             !kIsStructural[static_cast<unsigned char>(text[i])])
        ++i;
      position = i;
      if (i >= text.size()) return false;
      if (text[i] == '"') {
        in_string = !in_string;
      } else if (text[i] == '\\') {
        if (++i == text.size()) return false;
      } else if (!in_string) {
        if (text[i] == '{' || text[i] == '[') ++depth;
        if (text[i] == '}' || text[i] == ']') --depth;
        ++position;
        return true;
      }
    }
  }

  size_t position = 0;
  int depth = 0;
  bool in_string = false;
};

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_BASE_JSON_SCANNER_H_
