#include "daemon/tree/conditions.h"

void conditions_add(conditions_t *list, const Piece__Alike *alike)
{
    for (size_t i = 0; i < list->count; i++) {
        Piece__Alike *known = list->at[i];
        if (!text_equal(text_of_bytes(known->condition), text_of_bytes(alike->condition)))
            continue;
        known->ranks =
            must_realloc(known->ranks, (known->n_ranks + alike->n_ranks) * sizeof(uint32_t));
        memcpy(known->ranks + known->n_ranks, alike->ranks, alike->n_ranks * sizeof(uint32_t));
        known->n_ranks += alike->n_ranks;
        return;
    }
    vec_push(list, message_copy(alike));
}

static void remove_ranks(conditions_t *list, const bool *is_removed)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        Piece__Alike *alike = list->at[i];
        size_t count = 0;
        for (size_t k = 0; k < alike->n_ranks; k++)
            if (!is_removed[alike->ranks[k]])
                alike->ranks[count++] = alike->ranks[k];
        alike->n_ranks = count;
        if (count > 0)
            list->at[kept++] = alike;
        else
            message_free(alike);
    }
    list->count = kept;
}

void conditions_update(conditions_t *list, const conditions_t *news, size_t size)
{
    if (news->count == 0)
        return;
    bool *has_news = must_zalloc(size);
    for (size_t i = 0; i < news->count; i++)
        for (size_t k = 0; k < news->at[i]->n_ranks; k++)
            has_news[news->at[i]->ranks[k]] = true;
    remove_ranks(list, has_news);
    free(has_news);
    for (size_t i = 0; i < news->count; i++)
        conditions_add(list, news->at[i]);
}

void conditions_free(conditions_t *list)
{
    for (size_t i = 0; i < list->count; i++)
        message_free(list->at[i]);
    vec_free(list);
}
