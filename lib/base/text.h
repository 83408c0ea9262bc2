#ifndef HOSTWAVE_LIB_BASE_TEXT_H_
#define HOSTWAVE_LIB_BASE_TEXT_H_

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace hostwave {

// "1 node", "3 nodes"
inline std::string FormatCount(int64_t count, absl::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

// "a, b, c and 9 more"
template <typename Names>
std::string FormatList(const Names& names, size_t max_count = 3) {
  const auto size = static_cast<size_t>(std::size(names));
  std::string list;
  size_t shown = 0;
  for (const auto& name : names) {
    if (shown == max_count)
      return absl::StrCat(list, " and ", size - max_count, " more");
    absl::StrAppend(&list, shown++ == 0 ? "" : ", ", name);
  }
  return list;
}

// "NAMESPACE/NAME"
template <typename Object>
std::string QualifyName(const Object& object) {
  return absl::StrCat(object.ns, "/", object.name);
}

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_BASE_TEXT_H_
