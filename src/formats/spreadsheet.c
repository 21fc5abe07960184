/* Reads cells, headers and whole numbers in the spellings that spreadsheets give them. */
#include "spreadsheet.h"

#include <sensor/base/cleanup.h>

#include <string.h>

#define DIGITS "0123456789"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* A number, split. */
struct spelling {
    uint64_t digits;
    bool overflows;
    size_t decimals; /* how many of the digits follow the decimal mark */
    long exponent;
};

char *spreadsheet_first_line(char *line)
{
    return strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0 ? line + strlen(BYTE_ORDER_MARK) : line;
}

char *spreadsheet_take_cell(char **rest, char delimiter)
{
    char *cell = *rest;
    while (*cell == ' ')
        cell++;
    char *end = cell;
    char *in = cell;
    if (*in == '"') {
        for (in++; *in && !(in[0] == '"' && in[1] != '"'); in++) {
            in += *in == '"';
            *end++ = *in;
        }
        in = strchrnul(in, delimiter);
    } else {
        end = in = strchrnul(in, delimiter);
        while (end > cell && end[-1] == ' ')
            end--;
    }
    *rest = *in ? in + 1 : NULL;
    *end = '\0';
    return cell;
}

size_t spreadsheet_find_title(const char *title, const char *const *titles, size_t count)
{
    size_t index = 0;
    while (index < count && strcasecmp(title, titles[index]))
        index++;
    return index;
}

char spreadsheet_delimiter(const char *line, const char *const *titles, size_t count)
{
    for (const char *delimiter = ",;\t|"; *delimiter; delimiter++) {
        auto_free char *copy = strdup(line);
        unsigned missing = (1U << count) - 1;
        for (char *rest = copy; rest;)
            missing &= ~(1U << spreadsheet_find_title(spreadsheet_take_cell(&rest, *delimiter), titles, count));
        if (!missing)
            return *delimiter;
    }
    return 0;
}

static const char *take_digits(const char *text, size_t count, struct spelling *number)
{
    for (; count; count--, text++)
        number->overflows |= __builtin_mul_overflow(number->digits, 10U, &number->digits) ||
                             __builtin_add_overflow(number->digits, (unsigned)(*text - '0'), &number->digits);
    return text;
}

const char *spreadsheet_thousands_mark(const char *text)
{
    static const char *const marks[] = {",", ".", " ", "'", "\u00a0", "\u202f", "\u2019"};
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (strncmp(text, marks[i], strlen(marks[i])) == 0 && strspn(text + strlen(marks[i]), DIGITS) == 3)
            return marks[i];
    return NULL;
}

static bool split(const char *text, struct spelling *number)
{
    size_t count = strspn(text, DIGITS);
    bool may_be_grouped = count <= 3 && *text != '0' && !strpbrk(text, "eE");
    if (!count)
        return false;
    text = take_digits(text, count, number);
    const char *mark = may_be_grouped ? spreadsheet_thousands_mark(text) : NULL;
    while (mark && spreadsheet_thousands_mark(text) == mark)
        text = take_digits(text + strlen(mark), 3, number);
    if ((*text == '.' || *text == ',') && !(mark && *mark == *text)) {
        number->decimals = strspn(++text, DIGITS);
        /* Zeros that end the number add nothing, and must not overflow it. */
        if (!text[strspn(text, "0")]) {
            number->decimals = 0;
            return true;
        }
        text = take_digits(text, number->decimals, number);
    }
    if ((*text == 'e' || *text == 'E') && text[1]) {
        char *end = NULL;
        number->exponent = strtol(text + 1, &end, 10);
        text = end;
    }
    for (; number->decimals && (long)number->decimals > number->exponent && number->digits % 10 == 0;
         number->decimals--)
        number->digits /= 10;
    return !*text;
}

/* "1.000" is one or a thousand. "1.234" can only be 1234, as counts are whole; and commas between cells rule out
 * decimal commas. */
static bool is_ambiguous(const char *text, char delimiter)
{
    size_t count = strspn(text, DIGITS);
    return count <= 3 && *text != '0' &&
           (strcmp(text + count, ".000") == 0 || (delimiter != ',' && strcmp(text + count, ",000") == 0));
}

bool spreadsheet_number(const char *text, char delimiter, uint64_t *value, struct error *err)
{
    struct spelling number = {0};
    size_t count = 0;
    while (text[count] >= '0' && text[count] <= '9') /* strspn() took a quarter of a summary's time */
        count++;
    if (count && !text[count])
        take_digits(text, count, &number);
    else if (!*text)
        return error_set(err, STATUS_FAILED, "the cell is empty");
    else if (!split(text, &number) || number.exponent < (long)number.decimals)
        return error_set(err, STATUS_FAILED, "\"%.40s\" is not a whole number of zero or more", text);
    else if (number.exponent > (long)number.decimals && number.digits)
        return error_set(err, STATUS_FAILED,
                         "%.40s has lost digits, as when a spreadsheet saves a long number; use the original file",
                         text);
    else if (is_ambiguous(text, delimiter))
        return error_set(err, STATUS_FAILED, "%s can be read in two ways; save it without thousands marks or decimals",
                         text);
    *value = number.digits;
    return !number.overflows || error_set(err, STATUS_FAILED, "%.40s does not fit in 64 bits", text);
}
