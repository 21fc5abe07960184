cmake_minimum_required(VERSION 3.20)
project(sensor VERSION 0.1.0 LANGUAGES C
  DESCRIPTION "Hardware counters and energy per container")

option(SENSOR_WITH_MONGODB "The mongodb output and `sensor export` (mongo-c-driver)" ON)
option(SENSOR_WITH_SPOOL "The disk spool (SQLite)" ON)
option(SENSOR_WITH_PODMAN_LABELS "Labels from Podman's SQLite database" ${SENSOR_WITH_SPOOL})
option(SENSOR_WITH_HTTP "Prometheus metrics and probes (libmicrohttpd)" ON)
option(SENSOR_WITH_KUBERNETES "The watch of this node's pods (libcurl)" ON)
option(SENSOR_WITH_BPF "The BPF back end (libbpf and clang)" ON)
option(SENSOR_BUILD_TESTS "Unit tests (cmocka), test tools and benchmarks" ON)
option(SENSOR_WERROR "Treat warnings as errors" OFF)
set(SENSOR_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)

include(Flags)
include(BpfTools)

# Everything but the command line, for the binary, the tests and the benchmarks.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} src/*.c)
file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.c)
list(FILTER core_sources EXCLUDE REGEX "^src/cli/|\\.bpf\\.c$")

# Builds the sources whose paths below src/ start with one of the prefixes only if the feature is on.
function(sensor_feature name)
  if(SENSOR_WITH_${name})
    add_compile_definitions(SENSOR_WITH_${name})
  else()
    list(JOIN ARGN "|" prefixes)
    list(FILTER core_sources EXCLUDE REGEX "^src/(${prefixes})")
    set(core_sources ${core_sources} PARENT_SCOPE)
  endif()
endfunction()

sensor_feature(MONGODB formats/bson output/mongodb/ recording/mongodb)
sensor_feature(SPOOL formats/spool output/delivery/spool)
sensor_feature(PODMAN_LABELS discovery/names/podman_sqlite)
sensor_feature(HTTP output/prometheus/)
sensor_feature(KUBERNETES discovery/kubernetes/)
sensor_feature(BPF sources/bpf/)

add_library(sensor_core STATIC ${core_sources})
target_include_directories(sensor_core PUBLIC include PRIVATE src)
target_compile_definitions(sensor_core PUBLIC SENSOR_VERSION="${PROJECT_VERSION}")

include(Dependencies)
include(Rules)
include(Commit)
if(SENSOR_WITH_BPF)
  include(Bpf)
endif()

add_library(sensor_cli OBJECT ${cli_sources})
target_link_libraries(sensor_cli PUBLIC sensor_core)
add_executable(sensor)
target_link_libraries(sensor PRIVATE sensor_cli)
include(LazyLibraries)

if(SENSOR_BUILD_TESTS)
  include(Tests)
  include(Bench)
  include(Fuzz)
endif()
include(Packaging)
