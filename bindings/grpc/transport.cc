#include "transport.h"

#include <arpa/inet.h>

#include <cstdint>

#include "absl/strings/numbers.h"
#include "base/file.h"
#include "base/status.h"

namespace hostwave {
namespace {

bool IsLoopback(const std::string& host) {
  in_addr parsed{};
  if (inet_pton(AF_INET, host.c_str(), &parsed) == 1) {
    return ntohl(parsed.s_addr) >> 24 == IN_LOOPBACKNET;
  }
  return host == "localhost" || host == "[::1]";
}

}  // namespace

absl::StatusOr<std::optional<TlsConfig>> LoadTlsConfig(
    const std::string& address, const TlsFiles& tls) {
  const size_t colon = address.rfind(':');
  uint32_t port = 0;
  if (colon == std::string::npos || colon == 0 ||
      !absl::SimpleAtoi(address.substr(colon + 1), &port) || port > 65535) {
    return Invalid("the address \"", address, "\" is not HOST:PORT");
  }
  const int missing =
      tls.certificate.empty() + tls.key.empty() + tls.authority.empty();
  if (missing == 3 && IsLoopback(address.substr(0, colon))) return std::nullopt;
  if (missing > 0) {
    return Invalid(address, missing == 3 ? " is not loopback, so it" : ": TLS",
                   " needs a certificate, its key, and the authority that "
                   "signs the other end's (--tls-cert, --tls-key, --tls-ca)");
  }
  TlsConfig tls_config;
  HOSTWAVE_ASSIGN_OR_RETURN(tls_config.certificate, ReadFile(tls.certificate));
  HOSTWAVE_ASSIGN_OR_RETURN(tls_config.key, ReadFile(tls.key));
  HOSTWAVE_ASSIGN_OR_RETURN(tls_config.authority, ReadFile(tls.authority));
  return tls_config;
}

}  // namespace hostwave
