#ifndef HOSTWAVE_LIB_REPORT_FORMAT_H_
#define HOSTWAVE_LIB_REPORT_FORMAT_H_

#include <cstdint>
#include <ranges>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/text.h"
#include "google/protobuf/timestamp.pb.h"

namespace hostwave {

// "Mon 2027-03-01 22:00", in UTC.
std::string FormatUtc(absl::Time time);
std::string FormatUtc(const google::protobuf::Timestamp& time);
// "Mon 1 Mar 22:00"
std::string FormatUtcShort(absl::Time time);

// BUDGET_TOO_SMALL as "budget too small"; empty for an unknown value.
template <typename Enum>
std::string FormatEnumName(Enum value) {
  const auto* descriptor =
      google::protobuf::GetEnumDescriptor<Enum>()->FindValueByNumber(value);
  if (descriptor == nullptr) return "";
  return absl::StrReplaceAll(absl::AsciiStrToLower(descriptor->name()),
                             {{"_", " "}});
}

// A non-negative `amount`, rounded for display: "2.5", "1,250".
std::string FormatAmount(double amount);

// Capitalizes `text` and adds a period. A name like kube-dns keeps its case.
std::string FormatSentence(absl::string_view text);

// `summary` as a sentence, without its "Yes: " or "No: " prefix.
std::string FormatSummary(absl::string_view summary);
// The first line of a result in a terminal: YES or NO, then `summary`.
std::string FormatHeadline(bool is_ok, absl::string_view summary);

// One statement of a report, shared by the terminal and HTML formats.
struct ReportEntry {
  std::string label;
  std::string text;
  // The affected objects, and the suggested change.
  std::string subjects;
  std::string fix;
  // Shell command lines.
  std::string command;
};
using ReportEntries = std::vector<ReportEntry>;

// Appends `to_entry(item)` under `label` for the first `max_count` of `items`,
// then an entry that counts the rest.
void AddEntries(ReportEntries& entries, const std::string& label,
                std::ranges::forward_range auto&& items, int max_count,
                auto to_entry) {
  const int64_t omitted = std::ranges::distance(items) - max_count;
  // The count would take the same line as one more item.
  if (omitted == 1) ++max_count;
  for (const auto& item : std::views::take(items, max_count))
    entries.emplace_back(to_entry(item)).label = label;
  if (omitted < 2) return;
  entries.push_back({label, "... and " + std::to_string(omitted) +
                                " more, which the JSON lists."});
}

// Unless `names` is empty, appends "N NOUNs" + `predicate` with `names` below.
void AddNames(ReportEntries& entries, const char* label, const auto& names,
              const char* noun, const char* predicate, size_t max_count = 3) {
  if (names.empty()) return;
  entries.push_back({label, FormatCount(names.size(), noun) + predicate,
                     FormatList(names, max_count)});
}

// Each of `lines` after `indent`, never wrapped so that it can be pasted.
std::string FormatCode(absl::string_view lines,
                       absl::string_view indent = "    ");

// For a terminal: a column of labels, with wrapped text beside it.
std::string FormatEntries(const ReportEntries& entries);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_REPORT_FORMAT_H_
