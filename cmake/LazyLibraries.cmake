# Loading all of the sensor's libraries takes ten times as long as starting a small program, which every measured command
# and every `sensor mark` would pay. So `sensor` loads each large one at its first call, through a stub for each function.
# `sensor-linked` is the same program linked in the usual way. It tells the stubs, and packagers, what is needed.
add_executable(sensor-linked)
target_link_libraries(sensor-linked PRIVATE sensor_cli)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$" AND CMAKE_SIZEOF_VOID_P EQUAL 8 AND NOT SENSOR_SANITIZE)
  set(lazy_libraries ${PFM_LIBRARY})
  foreach(name CZMQ ZMQ MONGOC SQLITE MICROHTTPD CURL BPF)
    if(TARGET PkgConfig::${name})
      get_target_property(files PkgConfig::${name} INTERFACE_LINK_LIBRARIES)
      list(APPEND lazy_libraries ${files})
    endif()
  endforeach()
  list(FILTER lazy_libraries INCLUDE REGEX "/lib(pfm|c?zmq|mongoc|bson|sqlite|microhttpd|curl|bpf)[^/]*\\.so$")
  list(REMOVE_DUPLICATES lazy_libraries)
  list(JOIN lazy_libraries ":" lazy_libraries)

  set(lazy_functions ${PROJECT_BINARY_DIR}/lazy_functions.h)
  add_custom_command(OUTPUT ${lazy_functions}
    COMMAND ${CMAKE_COMMAND} -DOBJDUMP=${CMAKE_OBJDUMP} -DPROGRAM=$<TARGET_FILE:sensor-linked>
      -DLIBRARIES=${lazy_libraries} -DOUTPUT=${lazy_functions} -P ${PROJECT_SOURCE_DIR}/cmake/ListFunctions.cmake
    DEPENDS sensor-linked ${PROJECT_SOURCE_DIR}/cmake/ListFunctions.cmake
    COMMENT "Listing the functions that are bound at their first call"
    VERBATIM)
  target_sources(sensor PRIVATE src/cli/lazy/stubs.c ${lazy_functions})
  target_include_directories(sensor PRIVATE ${PROJECT_BINARY_DIR})
  target_link_libraries(sensor PRIVATE ${CMAKE_DL_LIBS})
  # The compiler does not see what the assembly refers to.
  set_source_files_properties(src/cli/lazy/stubs.c PROPERTIES COMPILE_OPTIONS -fno-lto)
endif()
