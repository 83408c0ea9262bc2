#include "report/format.h"

#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/message.h"
#include "base/table.h"
#include "base/times.h"
#include "hostwave/report.h"

namespace hostwave {

std::string FormatUtc(absl::Time time) {
  return absl::FormatTime("%a %E4Y-%m-%d %H:%M", time, absl::UTCTimeZone());
}

std::string FormatUtc(const google::protobuf::Timestamp& time) {
  return FormatUtc(FromProto(time));
}

std::string FormatUtcShort(absl::Time time) {
  return absl::StrReplaceAll(
      absl::FormatTime("%a %e %b %H:%M", time, absl::UTCTimeZone()),
      {{"  ", " "}});
}

std::string ToJson(const google::protobuf::Message& message) {
  return WriteMessage(message);
}

std::string FormatAmount(double amount) {
  if (amount < 10) return absl::StrFormat("%.2g", amount);
  std::string digits = absl::StrFormat("%.0f", amount);
  for (size_t end = digits.size(); end > 3; end -= 3) {
    digits.insert(end - 3, 1, ',');
  }
  return digits;
}

std::string FormatSentence(absl::string_view text) {
  std::string sentence(text);
  if (sentence.empty()) return sentence;
  const auto end =
      std::find_if_not(text.begin(), text.end(), absl::ascii_islower);
  if (end != text.end() && *end == ' ') {
    sentence[0] = absl::ascii_toupper(sentence[0]);
  }
  if (!sentence.ends_with('.')) sentence += '.';
  return sentence;
}

std::string FormatSummary(absl::string_view summary) {
  return FormatSentence(
      absl::StripPrefix(absl::StripPrefix(summary, "Yes: "), "No: "));
}

std::string FormatHeadline(bool is_ok, absl::string_view summary) {
  return WrapParagraph(is_ok ? "YES  " : "NO   ", FormatSummary(summary));
}

std::string FormatCode(absl::string_view lines, absl::string_view indent) {
  std::string text;
  for (absl::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty()))
    absl::StrAppend(&text, indent, EscapeControls(line), "\n");
  return text;
}

std::string FormatEntries(const ReportEntries& entries) {
  const std::string margin(11, ' ');
  std::string text;
  for (const ReportEntry& entry : entries) {
    text += WrapParagraph(
        absl::StrFormat("%-*s ", margin.size() - 1, entry.label), entry.text);
    if (!entry.subjects.empty())
      text += WrapParagraph(margin + "  ", entry.subjects);
    if (!entry.fix.empty())
      text += WrapParagraph(margin + "  Fix: ", entry.fix);
    text += FormatCode(entry.command, margin + "  ");
  }
  return text;
}

}  // namespace hostwave
