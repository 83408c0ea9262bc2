// `hostwave`: the command, without gRPC.

#include <malloc.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <string>
#include <system_error>

#include "cli/cli.h"
#include "cli/remote.h"

namespace hostwave::cli {
namespace {

char** command_line = nullptr;

// Returns only if it fails.
absl::Status ExecGrpcBinary() {
  std::error_code error;
  const std::string program =
      std::filesystem::read_symlink("/proc/self/exe", error)
          .replace_filename("hostwave-grpc");
  if (!error) execv(program.c_str(), command_line);
  return absl::ErrnoToStatus(error ? error.value() : errno,
                             "gRPC needs " + program);
}

}  // namespace

absl::StatusOr<ExitStatus> Serve(const Remote& /*remote*/) {
  return ExecGrpcBinary();
}

absl::StatusOr<std::unique_ptr<Executor>> Connect(const Remote& /*plugin*/) {
  return ExecGrpcBinary();
}

}  // namespace hostwave::cli

int main(int argc, char** argv) {
  // Otherwise each thread's heap grows by one page per system call. The server
  // does not set this, since each of its many threads would retain the padding.
  mallopt(M_TOP_PAD, 64 << 20);
  hostwave::cli::command_line = argv;
  return hostwave::cli::Main(argc, argv);
}
