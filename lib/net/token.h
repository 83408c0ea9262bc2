#ifndef HOSTWAVE_LIB_NET_TOKEN_H_
#define HOSTWAVE_LIB_NET_TOKEN_H_

#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"

namespace hostwave {

// A client credential: a bearer token, a client certificate, or both.
struct Token {
  std::string bearer;
  absl::Time expiry = absl::InfiniteFuture();
  std::string certificate_pem;
  std::string key_pem;

  bool operator==(const Token&) const = default;
};

// Caches a token until just before its expiry, or until a server rejects it.
// Thread-safe.
class TokenSource {
 public:
  // Its errors must hold no credential.
  using Fetch = std::function<absl::StatusOr<Token>()>;
  using Clock = std::function<absl::Time()>;

  explicit TokenSource(Fetch fetch, Clock now = absl::Now)
      : fetch_(std::move(fetch)), now_(std::move(now)) {}

  absl::StatusOr<Token> Get();
  // Makes the next Get fetch a token, unless `token` was already replaced.
  void Invalidate(const Token& token);

 private:
  const Fetch fetch_;
  const Clock now_;
  std::mutex mutex_;
  std::optional<Token> token_;
};

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_NET_TOKEN_H_
