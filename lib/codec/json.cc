#include "codec/json.h"

#include <simdjson.h>

#include <bit>
#include <cmath>
#include <new>
#include <optional>
#include <utility>

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "base/times.h"
#include "base/yaml.h"

namespace hostwave {
namespace {

namespace dom = simdjson::dom;

static_assert(JsonParser::kPadding >= simdjson::SIMDJSON_PADDING);

absl::string_view ToAbslView(std::string_view text) {
  return {text.data(), text.size()};
}

// Returns the path from `element` to the member whose key is at address `key`.
std::optional<std::string> FindPath(dom::element element, const char* key) {
  if (dom::object object; element.get(object) == simdjson::SUCCESS) {
    for (const auto [name, value] : object) {
      const auto rest = name.data() == key ? "" : FindPath(value, key);
      if (rest) return absl::StrCat(".", ToAbslView(name), *rest);
    }
  } else if (dom::array array; element.get(array) == simdjson::SUCCESS) {
    int index = 0;
    for (const dom::element item : array) {
      if (const auto rest = FindPath(item, key)) {
        return absl::StrCat("[", index, "]", *rest);
      }
      ++index;
    }
  }
  return std::nullopt;
}

void AppendElementKey(dom::element element, std::string& cache_key) {
  const auto append = [&cache_key](std::string_view text) {
    const auto size = std::bit_cast<std::array<char, 8>>(uint64_t{text.size()});
    cache_key.append(size.data(), 4).append(text);
  };
  cache_key += static_cast<char>(element.type());
  if (std::string_view text; element.get(text) == simdjson::SUCCESS) {
    append(text);
  } else if (dom::object object; element.get(object) == simdjson::SUCCESS) {
    for (const auto [key, value] : object) {
      cache_key += ':';
      append(key);
      AppendElementKey(value, cache_key);
    }
  } else if (dom::array array; element.get(array) == simdjson::SUCCESS) {
    for (const dom::element item : array) AppendElementKey(item, cache_key);
  } else if (int64_t number = 0; element.get(number) == simdjson::SUCCESS) {
    absl::StrAppend(&cache_key, number);
  } else {
    cache_key += simdjson::minify(element);
  }
  cache_key += ';';
}

}  // namespace

struct JsonParser::Impl {
  dom::parser parser;
  std::string cause;  // Of the first error; empty if there is none.
  const char* key = nullptr;
};

struct Json::Access {
  static dom::element GetElement(const Json& json) {
    return std::bit_cast<dom::element>(json.element_);
  }

  // Initializes in place, since copying a just-written Json stalls the CPU.
  static void Set(Json& json, JsonParser* parser, dom::element element,
                  absl::string_view key) {
    json.parser_ = element.is_null() ? nullptr : parser;
    json.element_ = std::bit_cast<decltype(element_)>(element);
    json.key_ = key;
  }

  static Json Make(JsonParser* parser, dom::element element,
                   absl::string_view key) {
    Json json;
    Set(json, parser, element, key);
    return json;
  }

  template <typename T>
  static bool Get(const Json& json, T& value) {
    return json && GetElement(json).get(value) == simdjson::SUCCESS;
  }
};

bool Json::is_object() const {
  return *this && Access::GetElement(*this).is_object();
}
bool Json::is_array() const {
  return *this && Access::GetElement(*this).is_array();
}
bool Json::is_text() const {
  return *this && Access::GetElement(*this).is_string();
}

Json Json::operator[](absl::string_view key) const {
  if (dom::object object; Access::Get(*this, object)) {
    for (auto member = object.begin(), end = object.end(); member != end;
         ++member) {
      // Comparing the first character avoids most calls to memcmp.
      if (member.key_length() == key.size() &&
          (key.empty() || *member.key_c_str() == key[0]) &&
          ToAbslView(member.key()) == key) {
        return Access::Make(parser_, member.value(), ToAbslView(member.key()));
      }
    }
  } else {
    SetTypeError("an object");
  }
  return {};
}

Json::List Json::GetItems() const {
  List items;
  if (dom::array array; Access::Get(*this, array)) {
    items.reserve(array.size());
    for (const dom::element item : array)
      Access::Set(items.emplace_back(), parser_, item, key_);
  } else {
    SetTypeError("a list");
  }
  return items;
}

Json::List Json::GetMembers() const {
  List members;
  if (dom::object object; Access::Get(*this, object)) {
    members.reserve(object.size());
    for (const auto [key, value] : object) {
      Access::Set(members.emplace_back(), parser_, value, ToAbslView(key));
    }
  } else {
    SetTypeError("an object");
  }
  return members;
}

absl::string_view Json::GetText(absl::string_view fallback) const {
  if (std::string_view text; Access::Get(*this, text)) return ToAbslView(text);
  SetTypeError("text in quotes");
  return fallback;
}

int64_t Json::GetInt64(int64_t fallback) const {
  int64_t number = 0;
  if (Access::Get(*this, number) ||
      (is_text() && absl::SimpleAtoi(GetText(), &number))) {
    return number;
  }
  if (double real = 0; Access::Get(*this, real) && std::abs(real) < 1e15 &&
                       real == std::trunc(real)) {
    return static_cast<int64_t>(real);
  }
  SetTypeError("an integer");
  return fallback;
}

int32_t Json::GetInt(int32_t fallback) const {
  const int64_t number = GetInt64(fallback);
  if (std::in_range<int32_t>(number)) return static_cast<int32_t>(number);
  SetTypeError("a 32-bit integer");
  return fallback;
}

double Json::GetNumber(double fallback) const {
  if (double number = 0; Access::Get(*this, number)) return number;
  return *this ? static_cast<double>(GetInt64()) : fallback;
}

bool Json::GetBool(bool fallback) const {
  if (bool value = false; Access::Get(*this, value)) return value;
  if (is_text() && (GetText() == "true" || GetText() == "false"))
    return GetText() == "true";
  SetTypeError("true or false");
  return fallback;
}

absl::Time Json::GetTime(absl::Time fallback) const {
  if (GetText().empty()) return fallback;
  absl::Time time;
  if (absl::ParseTime(absl::RFC3339_full, GetText(), &time, nullptr))
    return time;
  // YAML libraries write a space for the T.
  if (const auto parsed = ParseTimestamp(GetText()); parsed.ok())
    return *parsed;
  SetTypeError("a time such as 2027-03-01T22:00:00Z");
  return fallback;
}

void Json::AppendCacheKey(std::string& cache_key) const {
  if (*this) AppendElementKey(Access::GetElement(*this), cache_key);
  cache_key += ';';
}

std::string Json::ToJson() const {
  return *this ? simdjson::minify(Access::GetElement(*this)) : "null";
}

void Json::SetError(absl::string_view cause) const {
  if (!*this || !parser_->impl_->cause.empty()) return;
  parser_->impl_->cause = std::string(cause);
  parser_->impl_->key = key_.data();
}

void Json::SetTypeError(absl::string_view what) const {
  if (!*this) return;
  // An object or list may contain secrets, so it is not printed.
  SetError(absl::StrCat("expected ", what, ", found ",
                        is_object()  ? "an object"
                        : is_array() ? "a list"
                                     : ToJson().substr(0, 60)));
}

JsonParser::JsonParser() : impl_(std::make_unique<Impl>()) {
  // Sets the maximum depth. If this fails, Parse fails too.
  std::ignore = impl_->parser.allocate(1024, kMaxNestingDepth + 1);
}

JsonParser::~JsonParser() = default;

absl::StatusOr<Json> JsonParser::Parse(absl::string_view text, bool is_padded) {
  dom::element root;
  impl_->cause.clear();
  const simdjson::error_code error =
      impl_->parser.parse(text.data(), text.size(), !is_padded).get(root);
  switch (error) {
    case simdjson::SUCCESS:
      return Json::Access::Make(this, root, "");
    case simdjson::DEPTH_ERROR:
      return Invalid("nesting is over the limit of ", kMaxNestingDepth,
                     " levels");
    case simdjson::TAPE_ERROR:
      return Invalid(
          "malformed JSON: a comma, colon, quote or bracket is missing or "
          "misplaced (a trailing comma, a comment or NaN?)");
    case simdjson::MEMALLOC:
      throw std::bad_alloc();
    default:
      return Invalid("malformed JSON: ", simdjson::error_message(error));
  }
}

absl::Status JsonParser::TakeError(const Json& root) {
  if (impl_->cause.empty()) return absl::OkStatus();
  const absl::Status error = Invalid(std::exchange(impl_->cause, ""));
  const auto path = FindPath(Json::Access::GetElement(root), impl_->key);
  return path ? AddContext(absl::string_view(*path).substr(1), error) : error;
}

}  // namespace hostwave
