# Each bench/NAME.cc becomes the program bench_NAME. One with no main() gets
# Google Benchmark's.
find_package(benchmark REQUIRED)

add_custom_target(benchmarks)
hostwave_sources(sources .)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(bench_${name} EXCLUDE_FROM_ALL ${source})
  hostwave_defaults(bench_${name})
  target_link_libraries(bench_${name} PRIVATE
    hostwave_test_support benchmark::benchmark_main)
  add_dependencies(benchmarks bench_${name})
endforeach()
