/* Which sources this program was built from. */
#pragma once

/* The start of the commit's hash, with "-dirty" if tracked files had changes; NULL if the build could not tell. */
extern const char *const sensor_commit;
