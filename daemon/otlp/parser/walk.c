#include "daemon/otlp/parser/walk.h"

#define TEMPORALITY_FIELD 2

static struct otlp_fields fields_of(const ProtobufCMessageDescriptor *type, const char *start,
                                    const char *end)
{
    return (struct otlp_fields){.type = type, .at = start, .end = end};
}

/* Where a level's head is kept. Only a metric's data has two, which their numbers tell apart. */
static struct otlp_field *head_at(struct otlp_heads *heads, enum otlp_level level, uint32_t number)
{
    if (level == OTLP_DATA)
        return number == TEMPORALITY_FIELD ? &heads->temporality : &heads->is_monotonic;
    return level == OTLP_RESOURCE ? &heads->resource
           : level == OTLP_SCOPE  ? &heads->scope
                                  : &heads->name;
}

static bool is_child(enum otlp_level level, const ProtobufCFieldDescriptor *known)
{
    return level == OTLP_METRIC ? known->type == PROTOBUF_C_TYPE_MESSAGE
                                : known->label == PROTOBUF_C_LABEL_REPEATED;
}

static void enter(struct otlp_walk *walk, const ProtobufCMessageDescriptor *type, struct text text)
{
    enum otlp_level level = (enum otlp_level)walk->depth++;
    walk->open[level] = (struct otlp_container){
        .start = text.data, .fields = fields_of(type, text.data, text.data + text.size)};
    if (level != OTLP_REQUEST)
        *head_at(&walk->heads, level, 0) = *head_at(&walk->heads, level, TEMPORALITY_FIELD) =
            (struct otlp_field){0};
    walk->heads.data = type;
}

void otlp_walk_start(struct otlp_walk *walk, const struct otlp_form *form, struct text body)
{
    *walk = (struct otlp_walk){.form = form};
    enter(walk, &otlp__request__descriptor, body);
}

/* Leaves the innermost container, as a record of its fault. */
static bool refuse(struct otlp_walk *walk, const char *fault, const char *at,
                   struct otlp_record *record)
{
    *record = (struct otlp_record){
        .end = walk->open[--walk->depth].fields.end, .fault = fault, .fault_at = at};
    return true;
}

/* Unknown fields are passed over, as OTLP demands. But a container that has nothing else would then
 * be dropped in silence. */
static bool end_heads(struct otlp_walk *walk, enum otlp_level level, struct otlp_record *record)
{
    struct otlp_container *open = &walk->open[level];
    if (open->fields.fault)
        return refuse(walk, open->fields.fault, open->fields.at, record);
    if (level == OTLP_REQUEST && open->children == 0 && open->has_unknown)
        return refuse(walk, "the request has no resource_metrics", open->start, record);
    if (level == OTLP_METRIC && open->children != 1)
        return refuse(walk,
                      "a metric must have one gauge, sum, histogram, exponential_histogram or "
                      "summary",
                      open->start, record);
    open->fields = fields_of(open->fields.type, open->start, open->fields.end);
    open->has_heads = true;
    return false;
}

static void note_head(struct otlp_walk *walk, enum otlp_level level, struct otlp_field field)
{
    struct otlp_container *open = &walk->open[level];
    if (!field.known)
        open->has_unknown |= field.value.data != NULL;
    else if (is_child(level, field.known))
        open->children++;
    else
        *head_at(&walk->heads, level, field.known->id) = field;
}

bool otlp_walk_step(struct otlp_walk *walk, struct otlp_record *record)
{
    enum otlp_level level = (enum otlp_level)(walk->depth - 1);
    struct otlp_container *open = &walk->open[level];
    struct otlp_field field;
    const char *before = open->fields.at;
    bool has_field = walk->form->next(&open->fields, &field);
    walk->steps++;
    walk->passed_bytes +=
        (size_t)((open->fields.fault ? open->fields.end : open->fields.at) - before);
    if (!open->has_heads) {
        if (!has_field)
            return end_heads(walk, level, record);
        note_head(walk, level, field);
    } else if (!has_field) {
        walk->depth--;
    } else if (field.known && is_child(level, field.known)) {
        if (level == OTLP_DATA) {
            *record = (struct otlp_record){walk->heads, field, .end = open->fields.at};
            return true;
        }
        enter(walk, field.known->descriptor, field.value);
    }
    return false;
}
