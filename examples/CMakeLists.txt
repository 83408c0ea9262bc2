# Each example is also a project of its own, which finds an installed hostwave.
add_subdirectory(plan_tool)
add_subdirectory(scheduler)
foreach(example plan_tool scheduler)
  hostwave_defaults(${example})
endforeach()
