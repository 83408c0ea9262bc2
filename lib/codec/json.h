#ifndef HOSTWAVE_LIB_CODEC_JSON_H_
#define HOSTWAVE_LIB_CODEC_JSON_H_

#include <array>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace hostwave {

class JsonParser;

// A view of a parsed value, valid until its parser parses again. A missing or
// null value is absent, and getters return `fallback` for it. They do so for a
// value of the wrong type too, and record an error in the parser, so that a
// decoder checks for errors once, after reading.
class Json {
 public:
  using List = absl::InlinedVector<Json, 8>;

  Json() = default;  // Absent.

  explicit operator bool() const { return parser_ != nullptr; }
  bool is_object() const;
  bool is_array() const;
  bool is_text() const;
  // The key under which it, or the array that holds it, was found.
  absl::string_view key() const { return key_; }

  Json operator[](absl::string_view key) const;
  // This if it is present, or else `other`.
  Json Or(const Json& other) const { return *this ? *this : other; }
  // These two include nulls, which are absent but have a key().
  List GetItems() const;
  List GetMembers() const;

  absl::string_view GetText(absl::string_view fallback = "") const;
  std::string GetString() const { return std::string(GetText()); }
  // These also parse strings: Google quotes 64-bit numbers and some booleans.
  int64_t GetInt64(int64_t fallback = 0) const;
  int32_t GetInt(int32_t fallback = 0) const;
  double GetNumber(double fallback = 0) const;
  bool GetBool(bool fallback = false) const;
  absl::Time GetTime(absl::Time fallback = absl::InfinitePast()) const;

  // Appends bytes that are the same for two values only if they are equal.
  void AppendCacheKey(std::string& cache_key) const;
  std::string ToJson() const;

  // Records an error for this value, unless the parser has one already.
  void SetError(absl::string_view cause) const;
  // Records the error "expected `what`, found VALUE".
  void SetTypeError(absl::string_view what) const;

 private:
  friend class JsonParser;
  struct Access;

  JsonParser* parser_ = nullptr;
  std::array<uintptr_t, 2> element_{};  // Opaque: simdjson.h compiles slowly.
  absl::string_view key_;
};

// Parses and validates the entire text, including unread values.
class JsonParser {
 public:
  // The number of readable bytes that must follow a padded text.
  static constexpr size_t kPadding = 64;

  JsonParser();
  ~JsonParser();

  // Copies `text` unless `is_padded`.
  absl::StatusOr<Json> Parse(absl::string_view text, bool is_padded = false);

  // Returns and clears the first recorded error, with its path from `root`.
  absl::Status TakeError(const Json& root);

 private:
  friend class Json;
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_CODEC_JSON_H_
