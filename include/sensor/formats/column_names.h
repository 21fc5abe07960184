/* For stored readings that come with no description of their columns: hwpc-sensor's, and those of older releases. */
#pragma once

#include <sensor/data/column.h>

/* What the name alone says, in any letter case. It borrows `name`. */
struct column column_from_name(const char *name);
