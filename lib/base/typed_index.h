#ifndef HOSTWAVE_LIB_BASE_TYPED_INDEX_H_
#define HOSTWAVE_LIB_BASE_TYPED_INDEX_H_

#include <cstdint>
#include <utility>

namespace hostwave {

// The absent value of any index.
enum NoIndex : int32_t { kNone = -1 };

// An index into one kind of table, which `Tag` names. It converts to an
// integer, but no integer and no other kind of index converts to it implicitly.
template <typename Tag>
class TypedIndex {
 public:
  constexpr TypedIndex() = default;
  constexpr explicit TypedIndex(int32_t value) : value_(value) {}
  constexpr TypedIndex(NoIndex) {}  // NOLINT(google-explicit-constructor)
  constexpr operator int32_t() const { return value_; }  // NOLINT
  constexpr void operator++() { ++value_; }

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, TypedIndex index) {
    return Hash::combine(std::move(hash), index.value_);
  }

 private:
  int32_t value_ = kNone;
};

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_BASE_TYPED_INDEX_H_
