/* sensor report: recordings as one HTML page. */
#include "commands.h"

#include <sensor/analysis/report.h>
#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>
#include <sensor/host/own_limits.h>

#include <string.h>

static const char help[] =
    "Usage: sensor report [DIRECTORY|FILE]... -o FILE.html [FLAGS]\n"
    "Writes one page about recordings, by default ./sensor-data, with charts, totals and methods. It works offline.\n"
    "\n"
    "  -o, --output FILE.html   the page\n"
    "      --figures DIRECTORY  also save each chart there, as an SVG file\n"
    "      --share-idle         give each tick's idle energy to the workloads, in proportion to their own\n"
    "      --carbon GRAMS       add kWh and CO2e, at these grams per kWh or by a CSV file of time and intensity\n"
    "      --pue FACTOR         multiply kWh and CO2e by the site's power usage effectiveness, such as 1.4\n";

static const struct flag_advice advice[] = {
    {FLAGS_CONFIG, "report reads no config; name the directory or the file of the recording"},
    {FLAGS_OUTPUT | FLAGS_PORT, "report reads files, and writes the page that -o names"},
    {FLAGS_ATTRIBUTION, "to divide a recording's energy anew, use `sensor attribute`"},
    {0},
};

struct flags {
    const char *output;
    const char *figures;
    const char *carbon;
    const char *pue;
    bool share_idle;
};

static bool check_paths(const struct flags *flags, struct error *err)
{
    if (!flags->output || !*flags->output || strcmp(flags->output, "-") == 0)
        return error_set(err, STATUS_INVALID, "expected a file for the page, as in -o report.html");
    /* A slip must not destroy a part of the recording, or hide HTML in what passes for a picture. */
    static const char *const refused[] = {".csv", ".jsonl", ".json", ".zst", ".svg", ".pdf", ".png"};
    const char *extension = strrchr(flags->output, '.');
    for (size_t i = 0; extension && i < COUNT_OF(refused); i++)
        if (strcasecmp(extension, refused[i]) == 0)
            return error_set(err, STATUS_INVALID, "-o: the page is HTML, and will not be written to %s", flags->output);
    return !flags->figures || *flags->figures || error_set(err, STATUS_INVALID, "--figures: expected a directory");
}

static bool write_report(const struct flags *flags, const struct arguments *arguments, struct error *err)
{
    static char *const default_path[] = {"sensor-data"};
    struct summary_request request = {
        .recording = {.paths = arguments->operand_count ? arguments->operands : default_path,
                      .path_count = arguments->operand_count ? arguments->operand_count : 1},
        .share_idle = flags->share_idle,
    };
    if (!check_paths(flags, err) || (flags->pue && !parse_pue(flags->pue, &request.pue, err)))
        return false;
    __attribute__((cleanup(intensity_clear))) struct intensity carbon = {0};
    if (flags->carbon && !intensity_load(&carbon, flags->carbon, err))
        return error_wrap(err, "--carbon");
    request.carbon = flags->carbon ? &carbon : NULL;
    own_raise_descriptor_limit();
    return report_recordings(&request, flags->output, flags->figures, err);
}

int command_report(int argc, char **argv)
{
    struct flags given = {0};
    const struct command_flag flags[] = {
        {"o|output", NULL, &given.output}, {"figures", NULL, &given.figures},       {"carbon", NULL, &given.carbon},
        {"pue", NULL, &given.pue},         {"share-idle", &given.share_idle, NULL},
    };
    const struct command_syntax syntax = {help, flags, COUNT_OF(flags), .takes_operands = true, .advice = advice};
    auto_invocation struct invocation invocation = {0};
    int status = STATUS_OK;
    if (!invocation_begin(&invocation, argc, argv, &syntax, &status))
        return status;
    struct error err;
    if (!write_report(&given, &invocation.arguments, &err))
        return log_failure(&err);
    log_info("wrote %s", given.output);
    return STATUS_OK;
}
