// Kubernetes' label-selector language.

#include <algorithm>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "hostwave/select.h"
#include "selector/match.h"

namespace hostwave {
namespace {

using Op = Requirement::Op;

constexpr absl::string_view kWhitespace = " \t\r\n";
constexpr absl::string_view kDelimiters = " \t\r\n=!(),<>";
constexpr absl::string_view kNameRule =
    "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at "
    "each end";

bool IsName(absl::string_view text) {
  return !text.empty() && text.size() <= 63 &&
         absl::ascii_isalnum(text.front()) &&
         absl::ascii_isalnum(text.back()) &&
         std::ranges::all_of(text, [](char c) {
           return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
         });
}

bool IsDnsSubdomain(absl::string_view text) {
  for (const absl::string_view part : absl::StrSplit(text, '.')) {
    if (part.empty() || part.front() == '-' || part.back() == '-' ||
        !std::ranges::all_of(part, [](char c) {
          return absl::ascii_islower(c) || absl::ascii_isdigit(c) || c == '-';
        })) {
      return false;
    }
  }
  return text.size() <= 253;
}

class SelectorParser {
 public:
  explicit SelectorParser(absl::string_view text) : rest_(text) {}

  absl::StatusOr<std::vector<Requirement>> Parse() {
    std::vector<Requirement> selector;
    if (AtEnd()) return selector;
    do {
      HOSTWAVE_ASSIGN_OR_RETURN(selector.emplace_back(), ParseRequirement());
    } while (Consume(","));
    if (!AtEnd()) return MakeSyntaxError("a comma");
    return selector;
  }

 private:
  bool AtEnd() {
    rest_.remove_prefix(
        std::min(rest_.find_first_not_of(kWhitespace), rest_.size()));
    return rest_.empty();
  }

  bool Consume(absl::string_view symbol) {
    return !AtEnd() && absl::ConsumePrefix(&rest_, symbol);
  }

  std::string ReadToken() {
    if (AtEnd()) return "";
    const std::string token(rest_.substr(0, rest_.find_first_of(kDelimiters)));
    rest_.remove_prefix(token.size());
    return token;
  }

  absl::Status MakeSyntaxError(absl::string_view expected) {
    if (AtEnd()) return Invalid("expected ", expected, " at the end");
    return Invalid("expected ", expected, " at \"",
                   absl::Utf8SafeCEscape(rest_), "\"");
  }

  absl::StatusOr<Requirement> ParseRequirement() {
    const bool negated = Consume("!");
    Requirement term{.key = ReadToken()};
    if (term.key.empty()) return MakeSyntaxError("a label key");
    HOSTWAVE_RETURN_IF_ERROR(CheckLabelKey(term.key));
    if (negated || AtEnd() || rest_.front() == ',') {
      term.op = negated ? Op::kDoesNotExist : Op::kExists;
      return term;
    }
    HOSTWAVE_RETURN_IF_ERROR(ParseOperatorAndValues(term));
    for (const std::string& value : term.values) {
      HOSTWAVE_RETURN_IF_ERROR(CheckLabelValue(value));
    }
    int64_t number = 0;
    if ((term.op == Op::kGt || term.op == Op::kLt) &&
        !absl::SimpleAtoi(term.values[0], &number)) {
      return Invalid("< and > must be followed by an integer");
    }
    return term;
  }

  absl::Status ParseOperatorAndValues(Requirement& term) {
    static constexpr std::pair<absl::string_view, Op> kSymbols[] = {
        {"==", Op::kIn},
        {"=", Op::kIn},
        {"!=", Op::kNotIn},
        {">", Op::kGt},
        {"<", Op::kLt}};
    for (const auto& [symbol, op] : kSymbols) {
      if (!Consume(symbol)) continue;
      term.op = op;
      term.values = {ReadToken()};
      return absl::OkStatus();
    }
    const absl::string_view before = rest_;
    const std::string token = ReadToken();
    if (token != "in" && token != "notin") {
      rest_ = before;
      return MakeSyntaxError("=, !=, in, notin, <, > or a comma");
    }
    term.op = token == "in" ? Op::kIn : Op::kNotIn;
    if (!Consume("(")) return MakeSyntaxError("'('");
    do {
      term.values.push_back(ReadToken());
    } while (Consume(","));
    if (!Consume(")")) return MakeSyntaxError("a comma or ')'");
    std::ranges::sort(term.values);
    term.values.erase(std::ranges::unique(term.values).begin(),
                      term.values.end());
    return absl::OkStatus();
  }

  absl::string_view rest_;
};

std::string FormatRequirement(const Requirement& term) {
  std::vector<std::string> sorted = term.values;
  std::ranges::sort(sorted);
  const std::string values = absl::StrJoin(sorted, ",");
  const bool single = sorted.size() == 1;
  switch (term.op) {
    case Op::kIn:
      return single ? absl::StrCat(term.key, "=", values)
                    : absl::StrCat(term.key, " in (", values, ")");
    case Op::kNotIn:
      return single ? absl::StrCat(term.key, "!=", values)
                    : absl::StrCat(term.key, " notin (", values, ")");
    case Op::kExists:
      return term.key;
    case Op::kDoesNotExist:
      return absl::StrCat("!", term.key);
    case Op::kGt:
      return absl::StrCat(term.key, ">", values);
    case Op::kLt:
      return absl::StrCat(term.key, "<", values);
    case Op::kInvalid:
      break;
  }
  return absl::StrCat(term.key, " (invalid)");
}

}  // namespace

absl::Status CheckLabelKey(absl::string_view key) {
  const size_t slash = key.find('/');
  if (slash == absl::string_view::npos ? IsName(key)
                                       : IsDnsSubdomain(key.substr(0, slash)) &&
                                             IsName(key.substr(slash + 1))) {
    return absl::OkStatus();
  }
  return Invalid(
      "\"", absl::Utf8SafeCEscape(key),
      "\" is not a key: an optional lower-case domain and '/', then ",
      kNameRule);
}

absl::Status CheckLabelValue(absl::string_view value) {
  if (value.empty() || IsName(value)) return absl::OkStatus();
  return Invalid("\"", absl::Utf8SafeCEscape(value),
                 "\" is not a value: ", kNameRule);
}

absl::StatusOr<std::vector<Requirement>> ParseSelector(absl::string_view text) {
  return AddContext(
      absl::StrCat("selector \"", absl::Utf8SafeCEscape(text), "\""),
      SelectorParser(text).Parse());
}

std::string FormatSelector(absl::Span<const Requirement> selector) {
  std::vector<Requirement> sorted(selector.begin(), selector.end());
  std::ranges::stable_sort(sorted, {}, &Requirement::key);
  return absl::StrJoin(sorted, ",",
                       [](std::string* out, const Requirement& term) {
                         out->append(FormatRequirement(term));
                       });
}

}  // namespace hostwave
