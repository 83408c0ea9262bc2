#ifndef HOSTWAVE_LIB_BASE_YAML_H_
#define HOSTWAVE_LIB_BASE_YAML_H_

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/file.h"

// Converts YAML, which includes JSON, to compact JSON. The text may be UTF-8,
// or UTF-16 with a byte order mark. Unquoted null, ~, true, false and JSON
// numbers keep their types, and a number keeps its source text (1.30); any
// other scalar, such as `yes` or 08, is a string. Aliases and `<<` are
// expanded. A duplicate key is an error. Errors give the line; the caller adds
// the file's name.
namespace hostwave {

inline constexpr int kMaxNestingDepth = 100;

// Whether text that begins with `start` (no leading whitespace) is JSON.
// Flow-style YAML also begins with a bracket, but then has an unquoted key.
bool StartsAsJson(absl::string_view start);

// Returns "null" if `text` has no document, and an error if it has several.
absl::StatusOr<std::string> YamlToJson(absl::string_view text);

// Converts each nonempty document of `text`.
absl::StatusOr<std::vector<std::string>> YamlDocumentsToJson(
    absl::string_view text);

// Passes the JSON to `write` in chunks, with a newline after each document.
using WriteFunction = absl::FunctionRef<absl::Status(absl::string_view)>;
absl::Status StreamYamlAsJson(ReadFunction read, WriteFunction write);

// Appends `text` as a JSON string, with its quotes.
void AppendJsonString(absl::string_view text, std::string& json);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_BASE_YAML_H_
