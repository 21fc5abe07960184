# Gives the library `sensor_commit`. Every build looks the commit up, and a new one recompiles only that one line.
set(SENSOR_COMMIT "" CACHE STRING "The commit to record, for sources that are neither a checkout nor a `git archive`")
add_custom_target(find_commit
  COMMAND ${CMAKE_COMMAND} -Dsource=${PROJECT_SOURCE_DIR} -Dcommit=${SENSOR_COMMIT}
    -Doutput=${PROJECT_BINARY_DIR}/commit.c -P ${PROJECT_SOURCE_DIR}/cmake/WriteCommit.cmake
  BYPRODUCTS ${PROJECT_BINARY_DIR}/commit.c
  COMMENT "Looking up the commit"
  VERBATIM)
target_sources(sensor_core PRIVATE ${PROJECT_BINARY_DIR}/commit.c)
add_dependencies(sensor_core find_commit)
