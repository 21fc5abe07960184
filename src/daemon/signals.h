/* The signals that a session takes through a descriptor. */
#pragma once

#include <sensor/base/error.h>

/* Blocks them, and returns a signalfd, or -1 with the error. */
int signals_take(bool runs_command, struct error *err);
