/* Gives a tick's idle energy to its targets. */
#pragma once

#include <sensor/data/tick.h>

/*
 * A copy in which each domain's idle energy, of all sockets, has gone to the targets in proportion to their own,
 * exactly. It stays idle where no target has energy, and on a socket whose reading came late. NULL when memory ran out.
 */
struct tick *share_idle(const struct tick *tick);
