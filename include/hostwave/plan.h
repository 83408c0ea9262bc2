#ifndef HOSTWAVE_PLAN_H_
#define HOSTWAVE_PLAN_H_

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "hostwave/fleet.h"
#include "hostwave/v1/plan.pb.h"

namespace hostwave {

// These functions are pure: they read no clock, file or network, give the same
// bytes for the same objects in any order, and may run on many threads at once.

// The version of the Plan message that this build writes, and the highest that
// it reads.
inline constexpr int kPlanFormatVersion = 1;

// Plans the maintenance and upgrades that `request` specifies. Only an invalid
// request is an error: a plan with late or blocked nodes is returned, with `ok`
// false and a reason for each node. Every returned plan is `sound` according to
// Verify. Builds without NDEBUG check that, and return an InternalError that
// lists the violations if it is not.
absl::StatusOr<v1::Plan> MakePlan(const Fleet& fleet,
                                  const v1::PlanRequest& request);

// Plans again with one budget raised by `extra`. `budget` is a name from
// Plan.budgets; an empty one means the budget that sets the lower bound.
absl::StatusOr<v1::WhatIf> WhatIf(const Fleet& fleet,
                                  const v1::PlanRequest& request,
                                  absl::string_view budget, int extra = 1);

// Checks `plan` against `fleet` over time, sharing no accounting with the
// planner. Only an invalid `plan.request` or a `format_version` above
// kPlanFormatVersion is an error; other defects are returned as violations.
absl::StatusOr<v1::Verification> Verify(const Fleet& fleet,
                                        const v1::Plan& plan);

}  // namespace hostwave

#endif  // HOSTWAVE_PLAN_H_
