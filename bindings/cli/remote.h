#ifndef HOSTWAVE_BINDINGS_CLI_REMOTE_H_
#define HOSTWAVE_BINDINGS_CLI_REMOTE_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "cli/command.h"
#include "hostwave/grpc.h"

namespace hostwave::cli {

// One end of a gRPC connection.
struct Remote {
  std::string address;
  TlsFiles tls;
};

// --executor, and the files for TLS.
Options PluginOptions(Remote& plugin);

// Null if --executor was not given. Call it before reading or changing
// anything, since it may re-execute the command.
absl::StatusOr<std::unique_ptr<Executor>> ConnectPlugin(const Remote& plugin);

// Loading gRPC would slow every command's start. So only `hostwave-grpc`
// implements these two, and `hostwave` execs it with the same arguments.
absl::StatusOr<ExitStatus> Serve(const Remote& remote);
absl::StatusOr<std::unique_ptr<Executor>> Connect(const Remote& plugin);

}  // namespace hostwave::cli

#endif  // HOSTWAVE_BINDINGS_CLI_REMOTE_H_
