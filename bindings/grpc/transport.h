#ifndef HOSTWAVE_BINDINGS_GRPC_TRANSPORT_H_
#define HOSTWAVE_BINDINGS_GRPC_TRANSPORT_H_

#include <limits>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "hostwave/grpc.h"

// Transport settings that the server and the client share.
namespace hostwave {

// The maximum size of a protobuf message: 2 GiB.
inline constexpr int kMaxMessageBytes = std::numeric_limits<int>::max();

// The contents of TlsFiles.
struct TlsConfig {
  std::string certificate;
  std::string key;
  std::string authority;
};

// Absent for plain text, which is refused unless `address` is loopback.
absl::StatusOr<std::optional<TlsConfig>> LoadTlsConfig(
    const std::string& address, const TlsFiles& tls);

}  // namespace hostwave

#endif  // HOSTWAVE_BINDINGS_GRPC_TRANSPORT_H_
