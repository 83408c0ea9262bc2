#ifndef HOSTWAVE_REPORT_H_
#define HOSTWAVE_REPORT_H_

#include <string>

#include "absl/types/span.h"
#include "google/protobuf/message.h"
#include "hostwave/fleet.h"
#include "hostwave/v1/nodes.pb.h"

namespace hostwave {
namespace v1 {
class CheckResult;
class Diagnosis;
class Plan;
class PodList;
class RunEvent;
class RunReport;
class Verification;
class WhatIf;
}  // namespace v1

// All formatting of results. These functions are pure and thread-safe.

// `nodes` as a NodeList, sorted by name.
v1::NodeList ListNodes(const Fleet& fleet, const NodeSet& nodes);

// Proto JSON with default values printed, indented, and ending in a newline.
std::string ToJson(const google::protobuf::Message& message);

// Text for a terminal, with no control character but the newline. A list of
// nodes or pods is complete; in the other results, long lists are truncated.
std::string ToTable(const v1::NodeList& nodes);
std::string ToTable(const v1::PodList& pods);
std::string ToTable(const v1::Plan& plan);
std::string ToTable(const v1::WhatIf& what_if);
std::string ToTable(const v1::Verification& verification);
std::string ToTable(const v1::RunReport& report);
std::string ToTable(const v1::CheckResult& result);
std::string ToTable(const v1::Diagnosis& diagnosis);

// One <div> with its own styles, for a notebook or a page. It has no script,
// loads no external resource, and its size is bounded for any fleet.
std::string ToHtml(const v1::Plan& plan);
std::string ToHtml(const v1::RunReport& report);
// Adds the deadline, the windows and the blocked nodes of `plan`.
std::string ToHtml(const v1::RunReport& report, const v1::Plan& plan);
std::string ToHtml(const v1::CheckResult& result);
std::string ToHtml(const v1::Diagnosis& diagnosis);

// Wraps `html`, a result of ToHtml, in a complete document.
std::string ToPage(const std::string& html);

// Each action in `events` that took effect, under its time, as the equivalent
// kubectl or gcloud command. `fleet` is the state before `events`.
std::string ToCommands(absl::Span<const v1::RunEvent> events,
                       const Fleet& fleet, const v1::Plan& plan);

}  // namespace hostwave

#endif  // HOSTWAVE_REPORT_H_
