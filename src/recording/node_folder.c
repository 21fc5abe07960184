/* Spells a node's name, which whoever wrote the reports chose, as the name of a file. */
#include "node_folder.h"

#include <sensor/base/buffer.h>

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum {
    MAX_FOLDER_BYTES = 200
};

char *node_folder(const char *directory, const char *name, uint64_t number)
{
    struct buffer path = {0};
    buffer_printf(&path, "%s/%s", directory, *name ? "" : "%");
    size_t end = path.length + MAX_FOLDER_BYTES;
    const char *c = name;
    for (; *c && path.length < end; c++) {
        if (isalnum((unsigned char)*c) || *c == '_' || (c != name && strchr(".-", *c)))
            buffer_add_char(&path, *c);
        else
            buffer_printf(&path, "%%%02X", (unsigned char)*c);
    }
    if (*c)
        buffer_printf(&path, "~%" PRIu64, number);
    return buffer_take_text(&path);
}
