#ifndef HOSTWAVE_LIB_BASE_ENUM_NAMES_H_
#define HOSTWAVE_LIB_BASE_ENUM_NAMES_H_

#include <array>
#include <cstddef>
#include <optional>

#include "absl/strings/string_view.h"
#include "hostwave/pod.h"

namespace hostwave {

// The JSON name of each enumerator, indexed by its value.
template <typename Enum>
inline constexpr std::array<absl::string_view, 0> kEnumNames{};

template <>
inline constexpr std::array<absl::string_view, 4> kEnumNames<TaintEffect>{
    "", "NoSchedule", "PreferNoSchedule", "NoExecute"};
template <>
inline constexpr std::array<absl::string_view, 7> kEnumNames<Requirement::Op>{
    "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Invalid"};
template <>
inline constexpr std::array<absl::string_view, 5> kEnumNames<Toleration::Op>{
    "Equal", "Exists", "Gt", "Lt", "Invalid"};
template <>
inline constexpr std::array<absl::string_view, 5> kEnumNames<PodPhase>{
    "Pending", "Running", "Succeeded", "Failed", "Unknown"};
template <>
inline constexpr std::array<absl::string_view, 3>
    kEnumNames<Pdb::UnhealthyPolicy>{"IfHealthyBudget", "AlwaysAllow",
                                     "Unknown"};
template <>
inline constexpr std::array<absl::string_view, 3> kEnumNames<AcceleratorKind>{
    "None", "GPU", "TPU"};
template <>
inline constexpr std::array<absl::string_view, 3> kEnumNames<Provisioning>{
    "Standard", "Spot", "FlexStart"};

template <typename Enum>
absl::string_view GetEnumName(Enum value) {
  return kEnumNames<Enum>[static_cast<size_t>(value)];
}

template <typename Enum>
std::optional<Enum> ParseEnumName(absl::string_view text) {
  for (size_t i = 0; i < kEnumNames<Enum>.size(); ++i) {
    if (kEnumNames<Enum>[i] == text) return static_cast<Enum>(i);
  }
  return std::nullopt;
}

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_BASE_ENUM_NAMES_H_
