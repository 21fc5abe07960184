/* A power model in plain words. */
#pragma once

#include <sensor/power/model.h>

/* To standard output: a paragraph for each meter. */
void model_print(const struct power_model *model);
