/* The JSON form. jansson can only parse a whole text, at many times its size in memory. So the
 * members of a container are found here, by their quotes and brackets alone, and it parses the
 * resources, scopes and points. */
#include "daemon/otlp/parser/json.h"

static bool stop(struct otlp_fields *fields, const char *fault)
{
    fields->fault = fields->at == fields->end ? "it is cut short" : fault;
    return false;
}

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

static void skip_blanks(struct otlp_fields *fields)
{
    while (fields->at < fields->end && is_blank(*fields->at))
        fields->at++;
}

static bool take(struct otlp_fields *fields, char mark)
{
    skip_blanks(fields);
    bool is_there = fields->at < fields->end && *fields->at == mark;
    fields->at += is_there;
    return is_there;
}

/* The next three return the end of the value that starts at `at`, or NULL if it has none. */

static const char *end_of_string(const char *at, const char *end)
{
    for (at++; at < end; at++) {
        if (*at == '"')
            return at + 1;
        at += *at == '\\' && at + 1 < end;
    }
    return NULL;
}

static const char *end_of_brackets(const char *at, const char *end)
{
    size_t depth = 0;
    while (at && at < end) {
        if (*at == '"') {
            at = end_of_string(at, end);
            continue;
        }
        char bracket = *at++;
        depth += bracket == '{' || bracket == '[';
        if ((bracket == '}' || bracket == ']') && --depth == 0)
            return at;
    }
    return NULL;
}

static const char *end_of_word(const char *at, const char *end)
{
    const char *start = at;
    while (at<end && * at> ' ' && *at != ',' && *at != '}' && *at != ']' && *at != '"')
        at++;
    return at > start ? at : NULL;
}

static bool take_value(struct otlp_fields *fields, struct text *value)
{
    skip_blanks(fields);
    const char *at = fields->at, *end = fields->end;
    bool is_enclosed = at < end && (*at == '"' || *at == '{' || *at == '[');
    const char *after = !is_enclosed ? end_of_word(at, end)
                        : *at == '"' ? end_of_string(at, end)
                                     : end_of_brackets(at, end);
    if (!after)
        return stop(fields, is_enclosed ? "a bracket or a quote that opens here is never closed"
                                        : "a value is missing");
    *value = (struct text){at, (size_t)(after - at)};
    fields->at = after;
    fields->needs_comma = true;
    return true;
}

static bool take_comma(struct otlp_fields *fields)
{
    return !fields->needs_comma || take(fields, ',') || stop(fields, "a comma is missing");
}

/* The start and the end of a list are each given as an unknown field, with no value. */
static bool next_item(struct otlp_fields *fields, struct otlp_field *field)
{
    if (take(fields, ']')) {
        fields->list = NULL;
        fields->needs_comma = true;
        return true;
    }
    field->known = fields->list;
    return take_comma(fields) && take_value(fields, &field->value);
}

static bool next_member(struct otlp_fields *fields, struct otlp_field *field)
{
    struct text name;
    if (!take_comma(fields))
        return false;
    skip_blanks(fields);
    if (fields->at == fields->end || *fields->at != '"')
        return stop(fields, "a name in double quotes is missing");
    if (!take_value(fields, &name))
        return false;
    if (!take(fields, ':'))
        return stop(fields, "a colon is missing");
    const ProtobufCFieldDescriptor *known =
        otlp_json_find(fields->type, (struct text){name.data + 1, name.size - 2});
    bool is_list = known && known->label == PROTOBUF_C_LABEL_REPEATED;
    if (is_list && take(fields, '[')) {
        fields->list = known;
        fields->needs_comma = false;
        return true;
    }
    if (!take_value(fields, &field->value))
        return false;
    if (text_equal(field->value, text_of("null")))
        return true;
    field->known = known;
    fields->at = is_list ? field->value.data : fields->at;
    return !is_list || stop(fields, "a list is expected");
}

static bool next(struct otlp_fields *fields, struct otlp_field *field)
{
    *field = (struct otlp_field){0};
    if (!fields->is_open) {
        if (fields->type == &otlp__request__descriptor)
            fields->at +=
                text_bom_size((struct text){fields->at, (size_t)(fields->end - fields->at)});
        if (!take(fields, '{'))
            return stop(fields, "an object is expected");
        fields->is_open = true;
    }
    if (fields->list)
        return next_item(fields, field);
    if (!take(fields, '}'))
        return next_member(fields, field);
    skip_blanks(fields);
    return fields->at < fields->end && stop(fields, "more follows the end of an object");
}

const struct otlp_form otlp_json = {"JSON", next, otlp_json_read};
