#include "base/file.h"

#include <fcntl.h>
#include <iconv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <functional>
#include <random>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace hostwave {
namespace {

constexpr char kProcFdDirectory[] = "/proc/self/fd/";

absl::Status MakeErrnoStatus(absl::string_view verb, absl::string_view name) {
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat("cannot ", verb, " ", name));
}

// Reads `size` bytes, or fewer at the end of the file.
absl::StatusOr<size_t> ReadFully(int descriptor, char* buffer, size_t size) {
  size_t total = 0;
  while (total < size) {
    const ssize_t count = read(descriptor, buffer + total, size - total);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return MakeErrnoStatus("read", "it");
    if (count > 0) total += count;
  }
  return total;
}

// `unconverted` has the bytes that were already read from `source`.
absl::Status StreamUtf16AsUtf8(std::string unconverted, ReadFunction source,
                               ReadConsumer consume) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    return absl::ErrnoToStatus(errno, "cannot convert from UTF-16");
  }
  const absl::Cleanup close_converter = [converter] { iconv_close(converter); };
  std::string converted;
  return consume([&](char* buffer, size_t size) -> absl::StatusOr<size_t> {
    char input[1 << 14];
    char output[2 * sizeof input];
    for (size_t count = sizeof input; count > 0 && converted.size() < size;) {
      HOSTWAVE_ASSIGN_OR_RETURN(count, source(input, sizeof input));
      char* in = unconverted.append(input, count).data();
      char* out = output;
      size_t input_left = unconverted.size();
      size_t output_left = sizeof output;
      iconv(converter, &in, &input_left, &out, &output_left);
      // `input` may end inside a character, which has at most four bytes.
      if (input_left >= 4 || (input_left > 0 && count == 0)) {
        return Invalid(
            "it begins as UTF-16, but is truncated or partly not that");
      }
      converted.append(output, out);
      unconverted.erase(0, unconverted.size() - input_left);
    }
    const size_t copied = converted.copy(buffer, size);
    converted.erase(0, copied);
    return copied;
  });
}

bool WriteAll(int descriptor, absl::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(descriptor, text.data(), text.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) text.remove_prefix(written);
  }
  return true;
}

absl::Status WriteInPlace(const std::string& path, absl::string_view text) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  if (descriptor < 0) return MakeErrnoStatus("write", path);
  const absl::Cleanup close_file = [descriptor] { close(descriptor); };
  if (!WriteAll(descriptor, text)) return MakeErrnoStatus("write", path);
  return absl::OkStatus();
}

// Opens an O_TMPFILE file in the directory of `path`. Returns -1 if it cannot
// be created, or could not be linked later.
int OpenUnnamedFile(const std::filesystem::path& path) {
  if (access(kProcFdDirectory, X_OK) != 0) return -1;
  return open((path.parent_path() / ".").c_str(),
              O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
}

bool LinkFile(int unnamed, const std::string& path) {
  return linkat(AT_FDCWD, absl::StrCat(kProcFdDirectory, unnamed).c_str(),
                AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

}  // namespace

std::string GetSourceName(const std::string& path) {
  return path == "-" ? "standard input" : path;
}

absl::Status StreamFile(
    const std::string& path,
    absl::FunctionRef<absl::Status(ReadFunction, size_t)> consume) {
  const int descriptor = path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                     : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return MakeErrnoStatus("read", GetSourceName(path));
  const absl::Cleanup close_file = [descriptor] { close(descriptor); };
  struct stat file;
  const size_t file_size = fstat(descriptor, &file) == 0 ? file.st_size : 0;
  return AddContext(GetSourceName(path),
                    consume(std::bind_front(ReadFully, descriptor), file_size));
}

absl::Status StreamAsUtf8(ReadFunction source, ReadConsumer consume) {
  char bytes[3];
  HOSTWAVE_ASSIGN_OR_RETURN(const size_t count, source(bytes, sizeof bytes));
  absl::string_view head(bytes, count);
  if (absl::StartsWith(head, "\xFF\xFE") || absl::StartsWith(head, "\xFE\xFF"))
    return StreamUtf16AsUtf8(std::string(head), source, consume);
  absl::ConsumePrefix(&head, "\xEF\xBB\xBF");
  return consume([&](char* buffer, size_t size) -> absl::StatusOr<size_t> {
    const size_t copied = head.copy(buffer, size);
    head.remove_prefix(copied);
    HOSTWAVE_ASSIGN_OR_RETURN(const size_t rest,
                              source(buffer + copied, size - copied));
    return copied + rest;
  });
}

absl::StatusOr<std::string> ReadFile(const std::string& path,
                                     size_t max_bytes) {
  const absl::Status too_large =
      Invalid("it is over the limit of ", max_bytes >> 20, " MiB");
  std::string text;
  const auto append_all = [&](ReadFunction read) {
    char chunk[1 << 16];
    for (size_t count = sizeof chunk; count == sizeof chunk;) {
      HOSTWAVE_ASSIGN_OR_RETURN(count, read(chunk, sizeof chunk));
      if (text.size() + count > max_bytes) return too_large;
      text.append(chunk, count);
    }
    return absl::OkStatus();
  };
  HOSTWAVE_RETURN_IF_ERROR(StreamFile(path, [&](ReadFunction read,
                                                size_t file_size) {
    return file_size > max_bytes ? too_large : StreamAsUtf8(read, append_all);
  }));
  return text;
}

absl::Status WriteFile(const std::string& path, absl::string_view text) {
  if (path == "-") {
    return WriteAll(STDOUT_FILENO, text)
               ? absl::OkStatus()
               : MakeErrnoStatus("write", "standard output");
  }
  struct stat old_stat;
  const bool exists = stat(path.c_str(), &old_stat) == 0;
  if (exists && !S_ISREG(old_stat.st_mode)) return WriteInPlace(path, text);

  std::error_code error;
  std::string target = std::filesystem::canonical(path, error);
  if (error) target = path;
  const std::string temp_path =
      absl::StrCat(target, ".", absl::Hex(std::random_device()()), ".tmp");
  // The temporary file is linked only once it is complete, so that SIGKILL
  // leaves no partial file. Some file systems, such as NFS, lack O_TMPFILE.
  const int unnamed = OpenUnnamedFile(temp_path);
  const int descriptor =
      unnamed >= 0 ? unnamed
                   : open(temp_path.c_str(),
                          O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0) return MakeErrnoStatus("write", path);
  const absl::Cleanup close_file = [descriptor] { close(descriptor); };
  if ((!exists || fchmod(descriptor, old_stat.st_mode & 0777) == 0) &&
      WriteAll(descriptor, text) && fsync(descriptor) == 0 &&
      (unnamed < 0 || LinkFile(unnamed, temp_path)) &&
      rename(temp_path.c_str(), target.c_str()) == 0) {
    return absl::OkStatus();
  }
  const absl::Status status = MakeErrnoStatus("write", path);
  unlink(temp_path.c_str());
  return status;
}

}  // namespace hostwave
