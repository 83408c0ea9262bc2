#include "base/table.h"

#include <algorithm>
#include <cstddef>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace hostwave {
namespace {

constexpr size_t kTerminalWidth = 100;

// Counts code points, which equal terminal columns for most scripts.
size_t GetWidth(absl::string_view text) {
  return std::ranges::count_if(text,
                               [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

std::string EscapeControls(absl::string_view text) {
  std::string printable;
  printable.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    // UTF-8 encodes the control characters U+0080 to U+009F in two bytes.
    const bool is_c1_control =
        byte == 0xc2 && i + 1 < text.size() && (text[i + 1] & 0xe0) == 0x80;
    if (is_c1_control || byte < ' ' || byte == 0x7f) {
      const int code = is_c1_control ? text[++i] & 0xff : byte;
      absl::StrAppend(&printable, "\\x", absl::Hex(code, absl::kZeroPad2));
    } else {
      printable += text[i];
    }
  }
  return printable;
}

std::string WrapParagraph(absl::string_view prefix, absl::string_view text) {
  const std::string printable = EscapeControls(text);
  const size_t margin = GetWidth(prefix);
  std::string paragraph(prefix);
  size_t column = margin;
  for (absl::string_view word :
       absl::StrSplit(printable, ' ', absl::SkipEmpty())) {
    if (column > margin && column + 1 + GetWidth(word) > kTerminalWidth) {
      absl::StrAppend(&paragraph, "\n", std::string(margin, ' '));
      column = margin;
    }
    const absl::string_view gap = column > margin ? " " : "";
    absl::StrAppend(&paragraph, gap, word);
    column += gap.size() + GetWidth(word);
  }
  return paragraph + "\n";
}

std::string JoinSections(std::initializer_list<absl::string_view> parts) {
  std::string text;
  for (absl::string_view part : parts) {
    if (!part.empty()) absl::StrAppend(&text, text.empty() ? "" : "\n", part);
  }
  return text;
}

Table::Table(std::initializer_list<absl::string_view> headings) {
  for (absl::string_view heading : headings) {
    const bool right = absl::ConsumePrefix(&heading, ">");
    columns_.push_back({.width = GetWidth(heading), .right_aligned = right});
    cells_.emplace_back(heading);
  }
}

void Table::AddRow(std::initializer_list<absl::string_view> cells) {
  for (absl::string_view cell : cells) {
    Column& column = columns_[cells_.size() % columns_.size()];
    cells_.push_back(cell.empty() ? "-" : EscapeControls(cell));
    column.width = std::max(column.width, GetWidth(cells_.back()));
    column.used |= !cell.empty();
  }
}

void Table::ElideRows(size_t max_rows) {
  constexpr size_t kLastRows = 3;
  if (row_count() - 1 <= max_rows) return;
  const size_t omitted_count = row_count() - max_rows;
  const auto last_rows = cells_.end() - kLastRows * columns_.size();
  auto cell = last_rows - omitted_count * columns_.size();
  for (Column& column : columns_) {
    *cell = &column == &columns_.back() ? absl::StrCat(omitted_count, " more")
                                        : "...";
    column.width = std::max(column.width, cell++->size());
  }
  cells_.erase(cell, last_rows);
}

std::string Table::Format(absl::string_view indent) const {
  std::string text;
  if (empty()) return text;
  for (auto cell = cells_.begin(); cell != cells_.end();) {
    absl::StrAppend(&text, indent);
    size_t gap = 0;  // Deferred, to avoid trailing spaces.
    for (const Column& column : columns_) {
      const std::string& content = *cell++;
      if (!column.used) continue;
      const size_t padding = column.width - GetWidth(content);
      text.append(gap + (column.right_aligned ? padding : 0), ' ')
          .append(content);
      gap = (column.right_aligned ? 0 : padding) + 2;
    }
    text += '\n';
  }
  return text;
}

}  // namespace hostwave
