# A script: writes the commit of `source` into the C file `output`, which it touches only if that changes.
cmake_minimum_required(VERSION 3.20)

# `git archive` fills this in.
set(archived "$Format:%H$")

if(commit STREQUAL "" AND archived MATCHES "^[0-9a-f]+$")
  string(SUBSTRING ${archived} 0 12 commit)
elseif(commit STREQUAL "" AND EXISTS ${source}/.git)
  execute_process(COMMAND git describe --always --dirty --abbrev=12 --exclude=*
    WORKING_DIRECTORY ${source} OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()

set(value 0)
if(commit MATCHES "^[-+.0-9A-Za-z_]+$")
  set(value "\"${commit}\"")
elseif(NOT commit STREQUAL "")
  message(FATAL_ERROR "SENSOR_COMMIT: expected letters, digits and any of -+._")
endif()
file(CONFIGURE OUTPUT ${output} CONTENT "/* Generated. */\nconst char *const sensor_commit = @value@;\n" @ONLY)
