#include "net/token.h"

#include "base/status.h"

namespace hostwave {

absl::StatusOr<Token> TokenSource::Get() {
  // Long enough for a request to arrive before its token expires.
  constexpr absl::Duration kExpiryMargin = absl::Seconds(10);
  const std::lock_guard lock(mutex_);
  if (!token_.has_value() || token_->expiry - kExpiryMargin <= now_()) {
    HOSTWAVE_ASSIGN_OR_RETURN(Token token, fetch_());
    if (token.bearer.find_first_of("\r\n") != std::string::npos) {
      return absl::UnauthenticatedError("the token contains a line break");
    }
    token_ = std::move(token);
  }
  return *token_;
}

void TokenSource::Invalidate(const Token& token) {
  const std::lock_guard lock(mutex_);
  if (token_ == token) token_.reset();
}

}  // namespace hostwave
