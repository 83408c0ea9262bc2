#include "hostwave/run.h"

namespace hostwave {

bool IsIrreversible(const v1::Action& action) {
  return action.has_start_maintenance() || action.has_upgrade_pool() ||
         action.has_upgrade_nodes() || action.has_delete_pool() ||
         action.has_maintain_unused_hosts();
}

}  // namespace hostwave
