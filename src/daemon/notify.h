/* systemd's readiness protocol. */
#pragma once

/* Does nothing unless $NOTIFY_SOCKET is set. */
void notify_service_manager(const char *state);
