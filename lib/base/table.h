#ifndef HOSTWAVE_LIB_BASE_TABLE_H_
#define HOSTWAVE_LIB_BASE_TABLE_H_

#include <cstddef>
#include <initializer_list>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace hostwave {

// Replaces each control character by an escape such as \x1b, so that `text`
// cannot inject terminal commands.
std::string EscapeControls(absl::string_view text);

// Returns `prefix` and the escaped `text`, wrapped to 100 columns with a
// hanging indent, and ending in a newline.
std::string WrapParagraph(absl::string_view prefix, absl::string_view text);

// Joins the nonempty `parts` with blank lines.
std::string JoinSections(std::initializer_list<absl::string_view> parts);

// Aligned columns of printable text.
class Table {
 public:
  struct Column {
    size_t width = 0;
    bool right_aligned = false;
    // False if all its cells are empty; the column is then omitted.
    bool used = false;
  };

  // A heading that starts with '>' aligns its column to the right.
  Table(std::initializer_list<absl::string_view> headings);

  // One cell for each heading. An empty cell shows as "-".
  void AddRow(std::initializer_list<absl::string_view> cells);
  // Keeps `max_rows` rows, one of which gives the count of omitted middle rows.
  void ElideRows(size_t max_rows);

  std::string Format(absl::string_view indent = "") const;

  bool empty() const { return row_count() == 1; }
  // Row 0 has the headings.
  size_t row_count() const { return cells_.size() / columns_.size(); }
  const std::vector<Column>& columns() const { return columns_; }
  const std::string& cell(size_t row, size_t column) const {
    return cells_[row * columns_.size() + column];
  }

 private:
  std::vector<Column> columns_;
  std::vector<std::string> cells_;  // Row-major, headings first.
};

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_BASE_TABLE_H_
