/* mongo-c-driver, set up the same way for the output and for export. */
#pragma once

#include <sensor/config/config.h>

#include <mongoc/mongoc.h>

/* Run records are in the collection whose name is that of the reports and this. */
#define MONGODB_RUNS_SUFFIX "_runs"

#define auto_bson __attribute__((cleanup(bson_destroy)))

/*
 * The driver shares its statistics in a file that only a clean exit removes, and some of its builds make that file
 * before main(). So a command that may run until it is killed removes it, even if it has no use for the driver.
 */
void mongodb_remove_statistics_file(void);
/* The output's URI with our defaults for the options that it leaves out, or NULL. No error repeats a secret. */
mongoc_uri_t *mongodb_parse_uri(const struct output_config *output, int32_t socket_timeout_ms, struct error *err);
/* A client that has not connected yet, or NULL. A mongodb+srv URI is looked up here. */
mongoc_client_t *mongodb_client_new(const mongoc_uri_t *uri, struct error *err);
/* Finds the server, and asks of it that what it acknowledges survives its crash. */
bool mongodb_prepare_writes(mongoc_client_t *client, bson_error_t *error);
/* Sets `is`. False if the server could not be asked. */
bool mongodb_is_time_series(mongoc_client_t *client, const char *database, const char *collection, bool *is,
                            bson_error_t *error);
/* Whether the server turned the credentials down. */
bool mongodb_is_denial(const bson_error_t *error);
