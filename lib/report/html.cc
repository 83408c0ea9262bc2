#include "report/html.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/times.h"
#include "hostwave/report.h"

namespace hostwave {
namespace html {
namespace {

// Every rule is scoped to .hostwave, and overrides notebooks' table styles.
constexpr char kStyle[] = R"(<style>
.hostwave{--paper:#fff;--ink:#1b2330;--soft:#566173;--rule:#dde2ea;--wash:#f3f5f9;
--work:#2563c9;--upgrade:#7c4fc4;--good:#15753f;--bad:#bf2f24;--warn:#9a5b00;
box-sizing:border-box;max-width:1040px;margin:0 auto;padding:28px;background:var(--paper);
color:var(--ink);font:14px/1.5 system-ui,-apple-system,"Segoe UI",Roboto,sans-serif;
font-variant-numeric:tabular-nums;overflow-wrap:anywhere;print-color-adjust:exact}
@media screen and (prefers-color-scheme:dark){.hostwave{--paper:#12161d;--ink:#e5e9f0;
--soft:#9aa6b8;--rule:#2c3441;--wash:#1b212b;--work:#6ca4ff;--upgrade:#b796f2;
--good:#58c98a;--bad:#ff8578;--warn:#f0b455}}
@media print{.hostwave{padding:0;font-size:11px}.hostwave h2{break-after:avoid}
.hostwave tr,.hostwave svg,.hostwave dd{break-inside:avoid}}
.hostwave h1{margin:0;font-size:1.6em;font-weight:650}
.hostwave h2{margin:2em 0 .7em;padding-bottom:.3em;border-bottom:1px solid var(--rule);
font-size:1.15em;font-weight:650}
.hostwave p{margin:0}
.hostwave small{display:block;color:var(--soft);font-size:.9em}
.hostwave .caption{margin:.5em 0}
.hostwave .good{--tone:var(--good)}.hostwave .bad{--tone:var(--bad)}
.hostwave .neutral{--tone:var(--warn)}
.hostwave .verdict{display:flex;gap:1em;align-items:baseline;margin:1em 0;padding:.9em 1em;
border-left:5px solid var(--tone);border-radius:6px;background:var(--wash);font-size:1.15em}
.hostwave .verdict b{flex:none;color:var(--tone)}
.hostwave .tiles{display:grid;grid-template-columns:repeat(auto-fit,minmax(9.5em,1fr));gap:.7em}
.hostwave .tiles div{padding:.7em .9em;border:1px solid var(--rule);border-radius:6px}
.hostwave .tiles b{color:var(--tone);font-size:1.55em;font-weight:650}
.hostwave dl{display:grid;grid-template-columns:7em 1fr;gap:.5em 1em;margin:.8em 0}
.hostwave dt{grid-column:1;float:none;width:auto;padding:0;color:var(--soft);font-weight:600}
.hostwave dd{grid-column:2;float:none;width:auto;min-width:0;margin:0;padding:0}
.hostwave pre{margin:.3em 0 1em;padding:.5em .7em;border-radius:4px;background:var(--wash);
color:inherit;font-size:.9em;white-space:pre-wrap}
.hostwave .wide{overflow-x:auto}
.hostwave table{width:100%;margin:0;border-collapse:collapse;color:inherit;font-size:1em;
table-layout:auto;overflow-wrap:break-word}
.hostwave tr,.hostwave th,.hostwave td{background:var(--paper);color:var(--tone,inherit)}
.hostwave th,.hostwave td{padding:.3em 1.2em .3em 0;border-bottom:1px solid var(--rule);
text-align:left}
.hostwave th{color:var(--soft);font-size:.78em;font-weight:600;letter-spacing:.04em}
.hostwave .number{text-align:right;white-space:nowrap}
.hostwave .gauge{position:relative;min-width:14em;height:.8em;border-radius:2px;
background:var(--rule)}
.hostwave .gauge i,.hostwave .gauge b{position:absolute}
.hostwave .gauge i{height:100%;border-radius:2px;background:var(--tone,var(--good))}
.hostwave .gauge b{top:-.25em;bottom:-.25em;margin-left:-1px;border-left:2px solid var(--ink)}
.hostwave svg{display:block;width:100%;min-width:640px;height:auto;font-size:12px}
.hostwave text{fill:var(--ink)}.hostwave text.soft{fill:var(--soft);font-size:11px}
.hostwave text.count{fill:var(--paper);font-size:11px;font-weight:600}
.hostwave .mid{text-anchor:middle}.hostwave .end{text-anchor:end}
.hostwave .rule{stroke:var(--rule)}.hostwave .closed{fill:var(--soft);opacity:.16}
.hostwave .work{fill:var(--work)}.hostwave .upgrade{fill:var(--upgrade)}
.hostwave .failed{fill:var(--bad)}.hostwave .waiting{fill:var(--soft)}
.hostwave .due{fill:var(--warn);stroke:var(--paper)}
.hostwave .deadline{--tone:var(--bad)}.hostwave .forecast{--tone:var(--soft)}
.hostwave g path{stroke:var(--tone);stroke-width:1.5;stroke-dasharray:5 3}
.hostwave g text{fill:var(--tone);font-size:11px;font-weight:600}
</style>)";

std::string RenderElement(absl::string_view tag, absl::string_view text) {
  if (text.empty()) return "";
  return absl::StrCat("<", tag, ">", Escape(text), "</", tag, ">");
}

std::string RenderCode(absl::string_view lines) {
  if (lines.empty()) return "";
  std::string code;
  for (absl::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty()))
    absl::StrAppend(&code, Escape(line), "\n");
  return absl::StrCat("<pre>", code, "</pre>");
}

}  // namespace

std::string Escape(absl::string_view text) {
  return absl::StrReplaceAll(EscapeControls(text), {{"&", "&amp;"},
                                                    {"<", "&lt;"},
                                                    {">", "&gt;"},
                                                    {"\"", "&quot;"},
                                                    {"'", "&#39;"}});
}

Heading MakeHeading(std::string title, std::string subtitle, bool is_ok,
                    absl::string_view summary) {
  return {std::move(title), std::move(subtitle), is_ok ? "good" : "bad",
          is_ok ? "YES" : "NO", FormatSummary(summary)};
}

std::string RenderReport(const Heading& heading, absl::string_view markup,
                         std::initializer_list<Section> sections) {
  std::string body(markup);
  for (const Section& section : sections) {
    if (section.markup.empty()) continue;
    absl::StrAppend(&body, "<section>", RenderElement("h2", section.title),
                    section.markup, "</section>\n");
  }
  // The last two classes keep notebooks from rendering $...$ as mathematics.
  return absl::StrCat(
      "<div class='hostwave tex2jax_ignore mathjax_ignore'>", kStyle,
      RenderElement("h1", heading.title),
      RenderElement("small", heading.subtitle), "<div class='verdict ",
      heading.css_class, "'>", RenderElement("b", heading.badge),
      RenderElement("p", heading.summary), "</div>\n", body, "</div>\n");
}

Tile MakeDeadlineTile(absl::Time deadline, absl::Time end) {
  const bool late = end > deadline;
  return {late ? "Late by" : "Slack",
          FormatShortDuration(absl::AbsDuration(deadline - end)),
          "due " + FormatUtcShort(deadline), late};
}

std::string RenderTiles(const std::vector<Tile>& tiles) {
  std::string markup;
  for (const Tile& tile : tiles) {
    absl::StrAppend(&markup, tile.bad ? "<div class=bad>" : "<div>",
                    RenderElement("small", tile.label),
                    RenderElement("b", tile.value),
                    RenderElement("small", tile.detail), "</div>");
  }
  return absl::StrCat("<div class=tiles>", markup, "</div>\n");
}

std::string RenderEntries(const ReportEntries& entries) {
  if (entries.empty()) return "";
  std::string markup;
  absl::string_view last_label;
  for (const ReportEntry& entry : entries) {
    if (entry.label != last_label) markup += RenderElement("dt", entry.label);
    last_label = entry.label;
    absl::StrAppend(
        &markup, "<dd>", Escape(entry.text),
        RenderElement("small", entry.subjects),
        entry.fix.empty() ? "" : "<p><b>Fix:</b> " + Escape(entry.fix) + "</p>",
        RenderCode(entry.command), "</dd>\n");
  }
  return absl::StrCat("<dl>", markup, "</dl>");
}

std::string RenderTable(const Table& table) {
  if (table.empty()) return "";
  std::string markup;
  for (size_t row = 0; row < table.row_count(); ++row) {
    const absl::string_view tag = row == 0 ? "th" : "td";
    markup += "<tr>";
    for (size_t i = 0; i < table.columns().size(); ++i) {
      const Table::Column& column = table.columns()[i];
      if (!column.used) continue;
      absl::StrAppend(&markup, "<", tag,
                      column.right_aligned ? " class=number>" : ">",
                      Escape(table.cell(row, i)), "</", tag, ">");
    }
    markup += "</tr>\n";
  }
  return absl::StrCat("<div class=wide><table>", markup, "</table></div>");
}

std::string RenderCaption(absl::string_view text) {
  return absl::StrCat("<small class=caption>", Escape(text), "</small>");
}

}  // namespace html

std::string ToPage(const std::string& html) {
  return absl::StrCat(R"(<!doctype html>
<html lang=en>
<meta charset=utf-8>
<meta name=viewport content="width=device-width,initial-scale=1">
<meta http-equiv=Content-Security-Policy content="default-src 'none'; style-src 'unsafe-inline'">
<title>hostwave report</title>
<style>body{margin:0}
@media screen and (prefers-color-scheme:dark){:root{color-scheme:dark;background:#12161d}}</style>
<body>
)",
                      html, "</body>\n</html>\n");
}

}  // namespace hostwave
