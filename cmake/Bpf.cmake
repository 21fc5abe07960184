# Compiles the BPF program, which program.c embeds. It is the same on every architecture of one byte order.
set(bpf_source ${PROJECT_SOURCE_DIR}/src/sources/bpf/charge.bpf.c)
set(bpf_object ${PROJECT_BINARY_DIR}/bpf_charge.bpf.o)

if(CMAKE_C_BYTE_ORDER STREQUAL "BIG_ENDIAN")
  set(bpf_target bpfeb)
else()
  set(bpf_target bpfel)
endif()

# For this target clang knows no system directory, so it borrows the C compiler's.
set(bpf_includes ${BPF_INCLUDE_DIRS} ${CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES})
list(TRANSFORM bpf_includes PREPEND -idirafter)

# -g makes the type information that relocation needs. Newer instruction sets would need a newer kernel.
add_custom_command(OUTPUT ${bpf_object}
  COMMAND ${BPF_CLANG} -target ${bpf_target} -mcpu=v2 -std=gnu17 -O2 -g -fno-stack-protector
    -Wall -Wextra $<$<BOOL:${SENSOR_WERROR}>:-Werror> ${bpf_includes}
    -ffile-prefix-map=${PROJECT_SOURCE_DIR}=. -fdebug-compilation-dir=. -c ${bpf_source} -o ${bpf_object}
  DEPENDS ${bpf_source} ${PROJECT_SOURCE_DIR}/src/sources/bpf/shared.h
  COMMENT "Building the BPF program"
  COMMAND_EXPAND_LISTS VERBATIM)

set_source_files_properties(src/sources/bpf/program.c PROPERTIES
  OBJECT_DEPENDS ${bpf_object}
  COMPILE_DEFINITIONS BPF_OBJECT_PATH="${bpf_object}")
