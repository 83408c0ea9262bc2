#ifndef HOSTWAVE_LABELS_H_
#define HOSTWAVE_LABELS_H_

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"

namespace hostwave {

// An immutable string map sorted by key, for labels and annotations. Copies
// share their storage, so they are cheap and safe to read from any thread.
class Labels {
 public:
  using Entry = std::pair<absl::string_view, absl::string_view>;

  Labels() = default;
  // Copies the text. Of entries with the same key, the last wins.
  explicit Labels(std::vector<Entry> entries);
  Labels(std::initializer_list<Entry> entries)
      : Labels(std::vector<Entry>(entries)) {}

  // Views stay valid while any copy of this object lives.
  std::optional<absl::string_view> Find(absl::string_view key) const;
  // Empty where the key is absent.
  absl::string_view Get(absl::string_view key) const {
    return Find(key).value_or(absl::string_view());
  }
  bool Has(absl::string_view key) const { return Find(key).has_value(); }

  Labels With(absl::string_view key, absl::string_view value) const;
  Labels Without(absl::string_view key) const;

  const Entry* begin() const { return entries_.get(); }
  const Entry* end() const { return begin() + size(); }
  size_t size() const { return entries_ ? size_ : 0; }
  bool empty() const { return size() == 0; }

  bool operator==(const Labels& other) const;

 private:
  // One block: the entries, then the text that they point into.
  std::shared_ptr<const Entry> entries_;
  size_t size_ = 0;
};

}  // namespace hostwave

#endif  // HOSTWAVE_LABELS_H_
