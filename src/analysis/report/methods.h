/* The sentences of a methods paragraph that recordings and comparisons share. */
#pragma once

#include <sensor/base/buffer.h>

#include <json-c/json_object.h>

/* Adds what a `start` record says of the sensor, the machine and the events, as plain text. `start` may be NULL. */
void methods_describe_run(struct buffer *out, json_object *start);
/* Adds "learned model, baseline 20.1 W, model error 3.2 %". A figure that is NAN is left out. */
void methods_describe_basis(struct buffer *out, const char *method, double baseline_watts, double error_percent);
/* Adds how energy is divided by the methods that have a bit in `methods`, and what a model's error is. */
void methods_explain_attribution(struct buffer *out, unsigned methods);
/* The bits of enum method that a method's name, or "mixed", stands for. */
unsigned methods_named(const char *method);

/* These take any value, or NULL, as a file may hold anything. */
json_object *json_member(json_object *object, const char *key);
size_t json_length(json_object *list);
/* NAN unless it is a finite number. */
double json_figure(json_object *value);
