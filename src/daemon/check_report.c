/* Collects and prints the findings of `sensor check`. */
#include <sensor/daemon/check_report.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>
#include <sensor/base/log.h>

#include <stdarg.h>

enum {
    FORMAT_VERSION = 1
};

void report_add(struct check_report *report, const char *subject, enum verdict verdict, const char *format, ...)
{
    static const char *const verdicts[] = {"ok", "warning", "failed"};
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (!report->findings)
        report->findings = json_object_new_array();
    auto_json json_object *finding = json_object_new_object();
    if (!report->findings || !finding) {
        report->status = STATUS_FAILED;
        return;
    }
    json_set_text(finding, "subject", subject);
    json_set_text(finding, "verdict", verdicts[verdict]);
    json_set_text(finding, "message", line);
    json_append(report->findings, steal(finding));
}

bool report_failure(struct check_report *report, const char *subject, const struct error *err)
{
    if (report->status == STATUS_OK)
        report->status = err->status;
    report_add(report, subject, VERDICT_FAILED, "%s", err->message);
    return false;
}

static void print_text(json_object *findings, enum status status)
{
    for (size_t i = 0; i < json_object_array_length(findings); i++) {
        json_object *finding = json_object_array_get_idx(findings, i);
        printf("%-8s %-12s %s\n", json_text(finding, "verdict"), json_text(finding, "subject"),
               json_text(finding, "message"));
    }
    if (status == STATUS_UNSUPPORTED)
        puts("\nThe config is valid, but cannot run here.");
}

int report_finish(struct check_report *report, bool json)
{
    auto_json json_object *whole = json_object_new_object();
    json_set(whole, "version", json_object_new_int(FORMAT_VERSION));
    json_set(whole, "status", json_object_new_int((int)report->status));
    json_set(whole, "findings", steal(report->findings));
    json_set(whole, "host", steal(report->host));
    json_set(whole, "cgroups", steal(report->cgroups));
    json_set(whole, "counters", steal(report->counters));
    json_set(whole, "volumes", steal(report->volumes));
    json_object *findings = json_object_object_get(whole, "findings");
    struct error err;
    if (!findings) {
        error_no_memory(&err);
        return log_failure(&err);
    }
    if (json)
        puts(json_object_to_json_string_ext(whole, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED |
                                                       JSON_C_TO_STRING_NOSLASHESCAPE));
    else
        print_text(findings, report->status);
    if (fflush(stdout) == 0)
        return (int)report->status;
    error_set_errno(&err, STATUS_FAILED, "cannot write to standard output");
    return log_failure(&err);
}
