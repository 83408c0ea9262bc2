#ifndef HOSTWAVE_LIB_NET_JSON_H_
#define HOSTWAVE_LIB_NET_JSON_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/status.h"
#include "nlohmann/json.hpp"

// Accessors for JSON of any shape, which throw no exception.

namespace hostwave {

using nlohmann::json;

// The value at the path `keys`; null if there is none.
template <typename... Keys>
const json& GetField(const json& root, const Keys&... keys) {
  static const json kNull;
  const json* value = &root;
  for (const absl::string_view key : {absl::string_view(keys)...}) {
    const auto found = value->find(std::string(key));
    if (found == value->end()) return kNull;
    value = &*found;
  }
  return *value;
}

// Empty unless the value at `keys` is a string.
template <typename... Keys>
std::string GetString(const json& root, const Keys&... keys) {
  const json& value = GetField(root, keys...);
  return value.is_string() ? value.get<std::string>() : "";
}

// Its errors quote nothing of `text`, which may hold a secret.
inline absl::StatusOr<json> ParseObject(const std::string& text) {
  // Copying and printing recurse, so depth is bounded here.
  constexpr int kMaxDepth = 64;
  bool too_deep = false;
  const auto check_depth = [&](int depth, json::parse_event_t, json&) {
    too_deep = too_deep || depth > kMaxDepth;
    return !too_deep;
  };
  json root = json::parse(text, check_depth, /*allow_exceptions=*/false);
  if (too_deep || !root.is_object()) return Invalid("not a JSON object");
  return root;
}

// Zero unless the value at `keys` is an integer.
template <typename... Keys>
int GetInt(const json& root, const Keys&... keys) {
  const json& value = GetField(root, keys...);
  return value.is_number_integer() ? value.get<int>() : 0;
}

inline std::string Serialize(const json& root) {
  return root.dump(-1, ' ', false, json::error_handler_t::replace);
}

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_NET_JSON_H_
