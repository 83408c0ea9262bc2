#include <string>

#include "base/file.h"
#include "base/message.h"
#include "base/status.h"
#include "hostwave/plan.h"
#include "hostwave/request.h"

namespace hostwave {

absl::StatusOr<v1::Plan> ParsePlan(absl::string_view text,
                                   absl::string_view source) {
  v1::Plan plan;
  const absl::Status read = ReadMessage(text, plan);
  // What was read before an error still counts: a newer plan may have fields
  // that this build does not know.
  if (plan.format_version() > kPlanFormatVersion) {
    return Invalid(source, ": the plan has format version ",
                   plan.format_version(), ", and this hostwave reads up to ",
                   kPlanFormatVersion, ": use a newer one");
  }
  if (plan.format_version() < 1) {
    return Invalid(source, ": not a plan from `hostwave plan --out`: ",
                   read.ok() ? "it has no formatVersion" : read.message());
  }
  HOSTWAVE_RETURN_IF_ERROR(AddContext(source, read));
  return plan;
}

absl::StatusOr<v1::Plan> LoadPlan(const std::string& path) {
  HOSTWAVE_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  return ParsePlan(text, GetSourceName(path));
}

absl::Status SavePlan(const v1::Plan& plan, const std::string& path) {
  return WriteFile(path, WriteMessage(plan));
}

}  // namespace hostwave
