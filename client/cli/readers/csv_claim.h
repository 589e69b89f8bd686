/* Weighs whether a line below the first header is another header. Pure.
 *
 * A row that is taken for a header would take the rows after it out of their columns. So a line
 * that could be either is doubtful, and the user is asked. */
#pragma once

#include "client/cli/readers/csv_body.h"

/* How strongly a line appears to be a header, from the weakest to the strongest. */
enum csv_claim {
    CLAIM_NONE,
    CLAIM_FAINT, /* it is far more likely a row with one bad value */
    CLAIM_DOUBTFUL,
    CLAIM_UNITS, /* it fits, but may be the second line of a header */
    CLAIM_FITS,
    CLAIM_NAMED
};

/* Zero this structure before its first use. */
struct csv_claims {
    void *known_names;       /* of every header so far, in a tree of tsearch */
    struct csv_layout trial; /* of the line that is weighed */
};

void csv_claims_learn(struct csv_claims *claims, const struct csv_row *header);
void csv_claims_forget(struct csv_claims *claims);

size_t csv_claims_count_known(const struct csv_claims *claims, const struct csv_row *line);

/* Whether the line is a header whatever follows: the current header again, or mostly earlier names.
 * Only such a header may have numbers among its names. */
bool csv_claims_is_sure(const struct csv_claims *claims, const struct csv_body *body,
                        const struct csv_row *line);

/* Weighs whether `line` is a header. `line` has no values, and `below` is the next row that has
 * some. */
enum csv_claim csv_claims_weigh(struct csv_claims *claims, struct csv_body *body,
                                const struct csv_row *line, const struct csv_row *below);
