/* Takes the secrets out of URIs, also out of malformed ones: in doubt it hides more. */
#include "parts.h"

#include <sensor/base/buffer.h>

#include <string.h>

#define HIDDEN "***"

/* Where the value of the first secret option starts, or NULL. */
static const char *first_secret_value(const char *text)
{
    /* Parts of names, such as tlsCertificateKeyFilePassword and authMechanismProperties. '%' may spell any name. */
    static const char *const marks[] = {"pass", "pwd", "secret", "token", "properties", "credential", "%"};
    while ((text = strpbrk(text, "?&;"))) {
        char name[64];
        size_t length = strcspn(++text, "=?&;");
        snprintf(name, sizeof name, "%.*s", (int)length, text);
        for (size_t i = 0; text[length] == '=' && i < COUNT_OF(marks); i++)
            if (strcasestr(name, marks[i]))
                return text + length + 1;
    }
    return NULL;
}

/* Without a scheme, "user:password@host" has credentials, but "user@1000.service" and "image:1@sha256:0" have none. */
static bool has_bare_credentials(const char *text, const char *at)
{
    return text[strcspn(text, ":@(")] == ':' && strncmp(at, "@sha256:", strlen("@sha256:")) != 0;
}

char *secrets_hide(const char *text)
{
    const char *scheme_end = text + strcspn(text, ":@");
    bool has_scheme = strncmp(scheme_end, "://", strlen("://")) == 0;
    const char *rest = has_scheme ? scheme_end + strlen("://") : text;
    /* Passwords are often left unescaped, so the credentials reach to the last '@', and a secret option to the end. */
    const char *at = strrchr(rest, '@');
    const char *secret = first_secret_value(rest);

    auto_buffer struct buffer out = {0};
    buffer_add(&out, text, (size_t)(rest - text));
    if (at && (has_scheme || has_bare_credentials(text, at))) {
        buffer_add_text(&out, HIDDEN);
        if (secret && secret <= at)
            return buffer_take_text(&out);
        rest = at;
    }
    buffer_add(&out, rest, secret ? (size_t)(secret - rest) : strlen(rest));
    if (secret)
        buffer_add_text(&out, HIDDEN);
    return buffer_take_text(&out);
}

void secrets_hide_in_error(struct error *err)
{
    auto_buffer struct buffer out = {0};
    for (char *rest = err->message, *word; (word = strsep(&rest, " "));) {
        auto_free char *hidden = strstr(word, "://") ? secrets_hide(word) : strdup(word);
        buffer_printf(&out, "%s%s", hidden ? hidden : HIDDEN, rest ? " " : "");
    }
    const char *text = buffer_text(&out);
    snprintf(err->message, sizeof err->message, "%s", text ? text : "out of memory");
}
