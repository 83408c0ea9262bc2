#ifndef HOSTWAVE_LIB_GKE_METRICS_H_
#define HOSTWAVE_LIB_GKE_METRICS_H_

#include <future>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/status.h"

namespace httplib {
class Server;
}

namespace hostwave {

// Serves the last published text over HTTP, at every path.
class MetricsServer {
 public:
  MetricsServer();
  ~MetricsServer();

  // Call it once, with "HOST:PORT". With no host it listens on loopback only.
  absl::Status Start(const std::string& address);
  void Publish(std::string text);

 private:
  std::mutex mutex_;
  std::string text_;
  std::unique_ptr<httplib::Server> server_;
  std::future<void> listener_;  // Last, so that its thread is joined first.
};

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_GKE_METRICS_H_
