#include <ranges>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/table.h"
#include "base/text.h"
#include "hostwave/report.h"
#include "hostwave/v1/findings.pb.h"
#include "report/format.h"
#include "report/html.h"

namespace hostwave {
namespace {

constexpr int kMaxFindingsPerRule = 10;
constexpr int kMaxHtmlFindings = 100;

std::string FormatSource(v1::EvidenceSource::Kind source) {
  if (source == v1::EvidenceSource::KIND_UNSPECIFIED) return "export";
  return source == v1::EvidenceSource::GKE_LOG ? "GKE log"
                                               : FormatEnumName(source);
}

Table BuildClueTable(const v1::Diagnosis& diagnosis) {
  Table table({"TIME (UTC)", "SOURCE", "OBJECT", "WHAT HAPPENED"});
  for (const v1::Clue& clue : diagnosis.timeline()) {
    std::string object = clue.pod().empty() ? clue.node() : "pod " + clue.pod();
    if (object.empty() && !clue.pool().empty()) object = "pool " + clue.pool();
    if (clue.others() > 0)
      absl::StrAppend(&object, " and ", clue.others(), " more");
    table.AddRow({FormatUtc(clue.time()), FormatSource(clue.source()), object,
                  clue.text()});
  }
  return table;
}

std::string FormatFinding(const v1::Finding& finding) {
  return absl::StrCat(
      "\n",
      WrapParagraph(absl::StrCat(v1::Finding::Severity_Name(finding.severity()),
                                 " ", finding.rule(), ": "),
                    FormatList(finding.objects())),
      WrapParagraph("  ", finding.harm()), FormatCode(finding.fix()));
}

std::string FormatGaps(const v1::Diagnosis& diagnosis) {
  if (diagnosis.gaps().empty()) return "";
  std::string text = "\nGaps in the evidence\n";
  const auto& gaps = diagnosis.gaps();
  // The commands are long, so only an inconclusive diagnosis shows them.
  const bool is_inconclusive = diagnosis.cause() == v1::Clue::NONE &&
                               diagnosis.verdict() != v1::Diagnosis::RULED_OUT;
  for (int i = 0; i < gaps.size(); ++i) {
    text +=
        WrapParagraph(absl::StrCat("  ", FormatSource(gaps[i].source()), ": "),
                      gaps[i].why());
    const bool is_same_as_next =
        i + 1 < gaps.size() && gaps[i + 1].command() == gaps[i].command();
    if (is_inconclusive && !is_same_as_next)
      text += FormatCode(gaps[i].command());
  }
  return text;
}

ReportEntry MakeFindingEntry(const v1::Finding& finding) {
  return {.text = finding.harm(),
          .subjects = finding.rule() + ": " + FormatList(finding.objects()),
          .command = finding.fix()};
}

}  // namespace

std::string ToTable(const v1::CheckResult& result) {
  std::string text = WrapParagraph("", result.summary());
  const auto is_same_rule = [](const v1::Finding& a, const v1::Finding& b) {
    return a.rule() == b.rule();
  };
  for (const auto group :
       std::views::chunk_by(result.findings(), is_same_rule)) {
    for (const auto& finding : std::views::take(group, kMaxFindingsPerRule))
      text += FormatFinding(finding);
    if (std::ssize(group) <= kMaxFindingsPerRule) continue;
    absl::StrAppend(&text, "\n", group.size() - kMaxFindingsPerRule,
                    " more of ", EscapeControls(group.front().rule()),
                    "; -o json lists them all.\n");
  }
  if (!result.unchecked().empty())
    text += "\nNot fully checked; give what each command prints with -f\n";
  for (const v1::Unchecked& unchecked : result.unchecked()) {
    text +=
        WrapParagraph("  ", absl::StrCat(unchecked.why(), " (",
                                         FormatList(unchecked.rules()), ")"));
    text += FormatCode(unchecked.command());
  }
  return text;
}

std::string ToTable(const v1::Diagnosis& diagnosis) {
  const Table clues = BuildClueTable(diagnosis);
  std::string text =
      absl::StrCat("Verdict: ", FormatEnumName(diagnosis.verdict()), "\n",
                   WrapParagraph("", diagnosis.summary()),
                   clues.empty() ? "" : "\nTimeline\n", clues.Format("  "),
                   FormatGaps(diagnosis));
  if (!diagnosis.protections().empty()) text += "\nProtections\n";
  for (const v1::Protection& protection : diagnosis.protections()) {
    text += WrapParagraph(
        "  ", absl::StrCat("[", FormatEnumName(protection.state()), "] ",
                           protection.name(), ". ", protection.detail()));
    text += FormatCode(protection.fix());
  }
  if (!diagnosis.queries().empty()) text += "\nTrack it with PromQL\n";
  for (const std::string& query : diagnosis.queries())
    text += FormatCode(query);
  if (!diagnosis.next().empty())
    absl::StrAppend(&text, "\nNext\n", FormatCode(diagnosis.next()));
  return text;
}

std::string ToHtml(const v1::CheckResult& result) {
  std::string findings;
  for (const auto severity :
       {v1::Finding::ERROR, v1::Finding::WARNING, v1::Finding::INFO}) {
    const auto has_severity = [severity](const v1::Finding& finding) {
      return finding.severity() == severity;
    };
    ReportEntries entries;
    AddEntries(entries, FormatEnumName(severity),
               std::views::filter(result.findings(), has_severity),
               kMaxHtmlFindings, MakeFindingEntry);
    findings += html::RenderEntries(entries);
  }
  ReportEntries unchecked;
  for (const v1::Unchecked& entry : result.unchecked()) {
    unchecked.push_back({.label = "unchecked",
                         .text = entry.why(),
                         .subjects = absl::StrJoin(entry.rules(), ", "),
                         .command = entry.command()});
  }
  return html::RenderReport(
      html::MakeHeading("Readiness for maintenance", "", result.ok(),
                        result.summary()),
      "",
      {{"Findings", findings},
       {"Rules with incomplete input", html::RenderEntries(unchecked)}});
}

std::string ToHtml(const v1::Diagnosis& diagnosis) {
  Table clues = BuildClueTable(diagnosis);
  clues.ElideRows(kMaxHtmlFindings);
  ReportEntries gaps;
  for (const v1::EvidenceGap& gap : diagnosis.gaps()) {
    gaps.push_back({.label = FormatSource(gap.source()),
                    .text = gap.why(),
                    .command = gap.command()});
  }
  ReportEntries protections;
  for (const v1::Protection& protection : diagnosis.protections()) {
    protections.push_back(
        {.label = FormatEnumName(protection.state()),
         .text = absl::StrCat(protection.name(), ": ", protection.detail()),
         .command = protection.fix()});
  }
  ReportEntries next;
  if (!diagnosis.next().empty()) {
    next.push_back({.label = "look at", .command = diagnosis.next()});
  }
  for (const std::string& query : diagnosis.queries()) {
    next.push_back({.label = "PromQL", .command = query});
  }
  return html::RenderReport(
      {.title = "Diagnosis",
       .subtitle = absl::StrCat("Of a disruption on ",
                                FormatUtc(diagnosis.request().time()), " UTC"),
       .badge = absl::AsciiStrToUpper(FormatEnumName(diagnosis.verdict())),
       .summary = diagnosis.summary()},
      "",
      {{"Timeline", html::RenderTable(clues)},
       {"Gaps in the evidence", html::RenderEntries(gaps)},
       {"Protections", html::RenderEntries(protections)},
       {"Next", html::RenderEntries(next)}});
}

}  // namespace hostwave
