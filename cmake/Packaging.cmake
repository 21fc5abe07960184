# `cmake --install`, and a Debian package from `cpack`.
include(GNUInstallDirs)
set(packaging ${PROJECT_SOURCE_DIR}/config/packaging)

install(TARGETS sensor)
install(FILES ${packaging}/sensor.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME sensor)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)
install(FILES README.md CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DOCDIR} OPTIONAL)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
file(GLOB examples CONFIGURE_DEPENDS config/*.json)
install(FILES ${examples} DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)

configure_file(${packaging}/install.cmake.in install_for_prefix.cmake @ONLY)
install(SCRIPT ${PROJECT_BINARY_DIR}/install_for_prefix.cmake)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The sensor contributors <maintainers@sensor.invalid>" CACHE STRING "The package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION "A daemon that measures PMU counters and RAPL energy for each container, VM,
job and service of a node, and sends them to files, a socket, MongoDB or
Prometheus. It reads the configs of PowerAPI's hwpc-sensor.")
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_SENSOR_LINKED ${PROJECT_BINARY_DIR}/sensor-linked)
set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_SOURCE_DIR}/cmake/PackageDepends.cmake)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${packaging}/conffiles ${packaging}/postinst ${packaging}/prerm ${packaging}/postrm)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
