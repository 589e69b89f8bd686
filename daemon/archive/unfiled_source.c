#include "daemon/archive/unfiled_source.h"

struct entry {
    const char *key; /* its record follows its NUL */
    const struct unfiled *unfiled;
};

struct sorted {
    struct source source;
    VEC(struct entry) entries;
    size_t next; /* to read */
};

/* The unfiled samples lie in the order of their arrival, and equal keys keep it. */
static int by_key(const void *a, const void *b)
{
    const struct entry *first = a, *second = b;
    int order = strcmp(first->key, second->key);
    if (order == 0 && first->unfiled != second->unfiled)
        return first->unfiled < second->unfiled ? -1 : 1;
    return order ? order : (first->key > second->key) - (first->key < second->key);
}

static void go_to(struct sorted *sorted, size_t place)
{
    sorted->next = place;
    sorted->source.key =
        text_of(place < sorted->entries.count ? sorted->entries.at[place].key : "");
}

static void seek(struct source *source, struct text key)
{
    struct sorted *sorted = (struct sorted *)source;
    size_t low = 0, high = sorted->entries.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (text_compare(text_of(sorted->entries.at[middle].key), key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    go_to(sorted, low);
}

static bool has_more(const struct sorted *sorted)
{
    return sorted->next < sorted->entries.count &&
           strcmp(sorted->entries.at[sorted->next].key, sorted->source.key.data) == 0;
}

static void next(struct source *source)
{
    struct sorted *sorted = (struct sorted *)source;
    while (has_more(sorted))
        sorted->next++;
    go_to(sorted, sorted->next);
}

static bool read_record(struct source *source, struct record *record)
{
    struct sorted *sorted = (struct sorted *)source;
    if (!has_more(sorted))
        return false;
    const struct entry *entry = &sorted->entries.at[sorted->next++];
    record_read(&(const char *){entry->key + source->key.size + 1}, entry->unfiled->span, record);
    return true;
}

static void free_sorted(struct source *source)
{
    vec_free(&((struct sorted *)source)->entries);
    free(source);
}

struct source *unfiled_source(const struct unfiled *const *unfiled, size_t count,
                              const struct selector *selector)
{
    struct sorted *sorted = must_zalloc(sizeof *sorted);
    sorted->source = (struct source){
        .epoch = unfiled[0]->epoch - 1, .seek = seek, next, read_record, .free = free_sorted};
    for (size_t i = 0; i < count; i++) {
        struct text series = unfiled[i]->series;
        for (const char *at = series.data; at < series.data + series.size;) {
            struct text key = keys_next(&at);
            record_read(&at, unfiled[i]->span, &(struct record){0});
            if (!selector || selector_matches(selector, key))
                vec_push(&sorted->entries, (struct entry){key.data, unfiled[i]});
        }
    }
    if (sorted->entries.count > 0)
        qsort(sorted->entries.at, sorted->entries.count, sizeof(struct entry), by_key);
    return &sorted->source;
}
