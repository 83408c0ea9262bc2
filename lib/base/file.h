#ifndef HOSTWAVE_LIB_BASE_FILE_H_
#define HOSTWAVE_LIB_BASE_FILE_H_

#include <cstddef>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

// The path "-" is standard input when reading and standard output when writing.
// Errors name the file.
namespace hostwave {

// Returns `path`, or "standard input" for "-".
std::string GetSourceName(const std::string& path);

// Reads into a buffer of the given size. Returns the byte count; 0 at the end.
using ReadFunction = absl::FunctionRef<absl::StatusOr<size_t>(char*, size_t)>;

// Returns a callable for ReadFunction that consumes `text`.
inline auto MakeStringReader(absl::string_view& text) {
  return [&text](char* buffer, size_t size) -> absl::StatusOr<size_t> {
    const size_t count = text.copy(buffer, size);
    text.remove_prefix(count);
    return count;
  };
}

// Opens a file or pipe for the duration of `consume`. `read` fills its buffer
// except at the end of the file. `file_size` is 0 for a pipe or a device.
absl::Status StreamFile(
    const std::string& path,
    absl::FunctionRef<absl::Status(ReadFunction read, size_t file_size)>
        consume);

using ReadConsumer = absl::FunctionRef<absl::Status(ReadFunction)>;

// Passes `consume` a reader of `source` as UTF-8, without a byte order mark. A
// mark selects UTF-8 or UTF-16. Both readers fill their buffer except at the
// end of the input. The caller adds the file's name to an error.
absl::Status StreamAsUtf8(ReadFunction source, ReadConsumer consume);

// Reads a text file as UTF-8. Fails if it is larger than `max_bytes`, which
// must be a multiple of 1 MiB.
absl::StatusOr<std::string> ReadFile(const std::string& path,
                                     size_t max_bytes = size_t{1} << 30);

// Replaces the file atomically, by renaming a synced temporary file over it.
// Keeps permissions and follows symlinks. Writes a device or pipe directly.
absl::Status WriteFile(const std::string& path, absl::string_view text);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_BASE_FILE_H_
