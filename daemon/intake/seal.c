#include "daemon/intake/seal.h"

void seal_free(struct seal *seal)
{
    if (!seal)
        return;
    for (size_t i = 0; i < seal->marks.count; i++)
        tally_free(seal->marks.at[i].refusals);
    vec_free(&seal->marks);
    for (size_t i = 0; i < seal->receipts.count; i++)
        tally_free(seal->receipts.at[i].receipt.refusals);
    vec_free(&seal->receipts);
    feed_marks_free(&seal->feed_marks);
    changes_free(&seal->changes);
    free(seal);
}
