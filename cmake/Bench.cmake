# The programs that bench/run drives.
foreach(name floor pingpong encoders discovery power_model solver recorder wide_tick tick_cost)
  add_executable(bench_${name} bench/${name}.c)
  set_target_properties(bench_${name} PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY bench)
endforeach()
target_link_libraries(bench_encoders PRIVATE sensor_core)
target_link_libraries(bench_recorder PRIVATE sensor_core)
target_include_directories(bench_wide_tick PRIVATE src)
target_link_libraries(bench_wide_tick PRIVATE sensor_core)
target_link_libraries(bench_power_model PRIVATE sensor_core)
target_include_directories(bench_solver PRIVATE src)
target_link_libraries(bench_solver PRIVATE sensor_core)
target_include_directories(bench_discovery PRIVATE src)
target_link_libraries(bench_discovery PRIVATE sensor_core)

add_library(bench_probe MODULE bench/probe.c)
target_link_libraries(bench_probe PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(bench_probe PROPERTIES OUTPUT_NAME probe PREFIX "" LIBRARY_OUTPUT_DIRECTORY bench)

add_custom_target(benchmarks DEPENDS sensor tool_burn bench_floor bench_pingpong bench_encoders bench_discovery bench_probe
  bench_power_model bench_recorder bench_wide_tick)
