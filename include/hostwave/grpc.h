#ifndef HOSTWAVE_GRPC_H_
#define HOSTWAVE_GRPC_H_

// The services of hostwave/v1/service.proto. Link hostwave::grpc.

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "hostwave/executor.h"

namespace hostwave {

// The paths of PEM files, for TLS in which both ends show a certificate: all
// three, or none. With none, only a loopback address is accepted.
struct TlsFiles {
  std::string certificate;
  std::string key;
  // Signs the other end's certificate.
  std::string authority;
};

// Serves with health checks and reflection, on threads of its own, until it is
// destroyed. Calls in flight then have a few seconds to finish.
class Server {
 public:
  // The Planner service. `address` is HOST:PORT, where port 0 picks a free one.
  static absl::StatusOr<Server> Start(const std::string& address,
                                      const TlsFiles& tls = {});
  // The Executor service, which makes a plug-in of `executor`. It must outlive
  // the server, and is called by one thread at a time.
  static absl::StatusOr<Server> Start(Executor& executor,
                                      const std::string& address,
                                      const TlsFiles& tls = {});
  Server(Server&&) noexcept;
  Server& operator=(Server&&) noexcept;
  ~Server();

  // With the port that it has.
  const std::string& address() const;

 private:
  struct State;
  explicit Server(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

// An executor that calls the plug-in at HOST:PORT. While the plug-in is away,
// Observe fails and Apply answers UNKNOWN; afterwards it asks for a resync.
absl::StatusOr<std::unique_ptr<Executor>> ConnectExecutor(
    const std::string& address, const TlsFiles& tls = {});

}  // namespace hostwave

#endif  // HOSTWAVE_GRPC_H_
