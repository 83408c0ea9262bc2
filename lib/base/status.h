#ifndef HOSTWAVE_LIB_BASE_STATUS_H_
#define HOSTWAVE_LIB_BASE_STATUS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

#define HOSTWAVE_RETURN_IF_ERROR(expression)                  \
  do {                                                        \
    if (absl::Status failure = (expression); !failure.ok()) { \
      return failure;                                         \
    }                                                         \
  } while (false)

// HOSTWAVE_ASSIGN_OR_RETURN(const int size, ParseSize(text));
#define HOSTWAVE_ASSIGN_OR_RETURN(target, expression) \
  HOSTWAVE_ASSIGN_IMPL(HOSTWAVE_JOIN(result_, __LINE__), target, expression)

#define HOSTWAVE_ASSIGN_IMPL(result, target, expression) \
  auto result = (expression);                            \
  if (!result.ok()) return std::move(result).status();   \
  target = *std::move(result)
#define HOSTWAVE_JOIN(a, b) HOSTWAVE_PASTE(a, b)
#define HOSTWAVE_PASTE(a, b) a##b

namespace hostwave {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// Prefixes the message of an error with "`context`: ".
inline absl::Status AddContext(absl::string_view context,
                               const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

template <typename T>
absl::StatusOr<T> AddContext(absl::string_view context,
                             absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return AddContext(context, result.status());
}

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_BASE_STATUS_H_
