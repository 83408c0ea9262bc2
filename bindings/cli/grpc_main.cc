// `hostwave-grpc`: the same command, with gRPC.

#include <csignal>

#include "base/status.h"
#include "cli/cli.h"
#include "cli/remote.h"

namespace hostwave::cli {

absl::StatusOr<ExitStatus> Serve(const Remote& remote) {
  // Blocked before any thread starts, so that only sigwait receives them.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGINT);
  sigaddset(&stop_signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);
  HOSTWAVE_ASSIGN_OR_RETURN(const Server server,
                            Server::Start(remote.address, remote.tls));
  PrintDiagnostic("Serving on " + server.address());
  int received = 0;
  sigwait(&stop_signals, &received);
  pthread_sigmask(SIG_UNBLOCK, &stop_signals,
                  nullptr);  // A second signal terminates.
  return ExitStatus::kYes;
}

absl::StatusOr<std::unique_ptr<Executor>> Connect(const Remote& plugin) {
  return ConnectExecutor(plugin.address, plugin.tls);
}

}  // namespace hostwave::cli

int main(int argc, char** argv) { return hostwave::cli::Main(argc, argv); }
