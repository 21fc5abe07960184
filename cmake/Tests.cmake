# One program for each file of tests/unit (cmocka) and of tests/tools (no library).
enable_testing()
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# An archive, so that the simulated kernel replaces the real one only in the tests that use it.
file(GLOB fixtures CONFIGURE_DEPENDS tests/unit/support/*.c)
add_library(unit_support STATIC ${fixtures})
target_include_directories(unit_support PUBLIC src tests/unit tests/unit/support)
target_compile_definitions(unit_support PUBLIC SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(unit_support PUBLIC sensor_core PkgConfig::CMOCKA)

file(GLOB unit_tests CONFIGURE_DEPENDS tests/unit/*/test_*.c)
foreach(source ${unit_tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE unit_support)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests/unit)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

file(GLOB test_tools CONFIGURE_DEPENDS tests/tools/*.c)
foreach(source ${test_tools})
  get_filename_component(name ${source} NAME_WE)
  if(name MATCHES "^preload_|_stand_in$")
    add_library(tool_${name} MODULE ${source})
  else()
    add_executable(tool_${name} ${source})
  endif()
  set_target_properties(tool_${name} PROPERTIES OUTPUT_NAME ${name} PREFIX "" SUFFIX ""
    RUNTIME_OUTPUT_DIRECTORY tests/tools LIBRARY_OUTPUT_DIRECTORY tests/tools)
endforeach()
